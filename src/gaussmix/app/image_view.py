"""Shows the image that a table was read from, with the boxes of its cells."""

from collections.abc import Iterable

from PySide6.QtCore import QPoint, QRect, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPen, QPixmap, QResizeEvent, QTransform, QWheelEvent
from PySide6.QtWidgets import QApplication, QGraphicsRectItem, QGraphicsScene, QGraphicsView, QRubberBand, QWidget

from gaussmix.app.sheet import Box

_SELECTED_COLOR = QColor("#0072B2")
_FLAGGED_COLOR = QColor("#E69F00")
_REGION_COLOR = QColor("#009E73")
_MAX_FIT_SCALE = 3.0
_MIN_CELL_HEIGHT = 14  # pixels on screen
_CELL_PADDING = 3  # pixels of the image


class ImageView(QGraphicsView):
    """Fits the image to the pane. The wheel zooms, a left drag selects a region, and another button's drag pans."""

    clicked = Signal(float, float)
    region_selected = Signal(int, int, int, int)

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._scene = QGraphicsScene(self)
        self.setScene(self._scene)
        self.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        self.setTransformationAnchor(QGraphicsView.ViewportAnchor.AnchorUnderMouse)
        self.setBackgroundBrush(QColor("#9a9a9a"))  # both black and white text show on it through transparency
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAcceptDrops(False)  # drops go to the window
        self.setAccessibleName("Image")
        self.setToolTip("Drag a rectangle to read only that part. The wheel zooms, and the right button pans.")
        self.viewport().setCursor(Qt.CursorShape.CrossCursor)
        self._pixmap_item = self._scene.addPixmap(QPixmap())
        self._pixmap_item.setTransformationMode(Qt.TransformationMode.SmoothTransformation)
        self._flag_items: list[QGraphicsRectItem] = []
        self._region_item = self._add_outline(QRectF(), _REGION_COLOR, width=2)
        self.highlight = self._add_outline(QRectF(), _SELECTED_COLOR, width=3)
        self.highlight.setZValue(1)
        self._rubber_band = QRubberBand(QRubberBand.Shape.Rectangle, self.viewport())
        self._drag_position = QPoint()
        self._is_zoomed = False

    def set_image(self, image: QImage, region: Box | None = None) -> None:
        """Show `image`, with an outline around the `region` that was read."""
        pixmap = QPixmap.fromImage(image)
        pixmap.setDevicePixelRatio(1)  # boxes are in the image's own pixels
        self._pixmap_item.setPixmap(pixmap)
        self._scene.setSceneRect(QRectF(pixmap.rect()))
        self._region_item.setVisible(region is not None)
        if region is not None:
            self._region_item.setRect(_convert_box(region, padding=0))
        self.highlight_cell(None)
        self.fit_to_pane()

    def fit_to_pane(self) -> None:
        self._is_zoomed = False
        image_size, pane_size = self._scene.sceneRect().size(), self.maximumViewportSize()
        if not image_size.isEmpty():
            scale = min((pane_size.width() - 4) / image_size.width(), (pane_size.height() - 4) / image_size.height())
            scale = min(scale, _MAX_FIT_SCALE)
            self.setTransform(QTransform.fromScale(scale, scale))

    def set_flagged_boxes(self, boxes: Iterable[Box]) -> None:
        for item in self._flag_items:
            self._scene.removeItem(item)
        self._flag_items = [self._add_outline(_convert_box(box), _FLAGGED_COLOR, width=2) for box in boxes]

    def highlight_cell(self, box: Box | None) -> None:
        """Outline one cell, zooming in if it would be too small to check."""
        self.highlight.setVisible(box is not None)
        if box is None:
            return
        rectangle = _convert_box(box)
        self.highlight.setRect(rectangle)
        if rectangle.height() * self.transform().m11() < _MIN_CELL_HEIGHT:
            self._set_zoom(_MIN_CELL_HEIGHT / rectangle.height())
        self.ensureVisible(rectangle)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if not self._is_zoomed:
            self.fit_to_pane()

    def wheelEvent(self, event: QWheelEvent) -> None:
        scale = self.transform().m11() * 1.002 ** event.angleDelta().y()
        self._set_zoom(min(max(scale, 0.05), 20))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._drag_position = event.position().toPoint()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)  # records the anchor for zooming
        position = event.position().toPoint()
        if event.buttons() & Qt.MouseButton.LeftButton:
            self._rubber_band.setGeometry(QRect.span(self._drag_position, position))
            self._rubber_band.show()
        elif event.buttons():
            shift = position - self._drag_position
            self._drag_position = position
            for scroll_bar, distance in (
                (self.horizontalScrollBar(), shift.x()),
                (self.verticalScrollBar(), shift.y()),
            ):
                scroll_bar.setValue(scroll_bar.value() - distance)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            return
        self._rubber_band.hide()
        dragged = QRect.span(self._drag_position, event.position().toPoint())
        if max(dragged.width(), dragged.height()) < QApplication.startDragDistance():
            point = self.mapToScene(self._drag_position)
            self.clicked.emit(point.x(), point.y())
            return
        region = (self.mapToScene(dragged).boundingRect() & self._scene.sceneRect()).toAlignedRect()
        if not region.isEmpty():
            self.region_selected.emit(region.x(), region.y(), region.x() + region.width(), region.y() + region.height())

    def _set_zoom(self, scale: float) -> None:
        self._is_zoomed = True
        self.setTransform(QTransform.fromScale(scale, scale))

    def _add_outline(self, rectangle: QRectF, color: QColor, width: int) -> QGraphicsRectItem:
        pen = QPen(color, width)
        pen.setCosmetic(True)
        return self._scene.addRect(rectangle, pen)


def _convert_box(box: Box, padding: int = _CELL_PADDING) -> QRectF:
    left, top, right, bottom = box
    return QRectF(left, top, right - left, bottom - top).adjusted(-padding, -padding, padding, padding)
