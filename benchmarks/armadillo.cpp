// Times Armadillo's EM. Prints seconds and the mean log-likelihood.
// Arguments: directory, "full" or "diag", n_steps, n_features.
#include <armadillo>
#include <cstdio>

template <typename Model> void time_steps(Model& model, const arma::mat& samples, int n_steps) {
  arma::wall_clock clock;
  clock.tic();
  model.learn(samples, model.n_gaus(), arma::eucl_dist, arma::keep_existing, 0, n_steps, 1e-10, false);
  const double seconds = clock.toc();
  std::printf("%.9f %.12f\n", seconds, model.avg_log_p(samples));
}

int main(int, char** arguments) {
  const std::string directory = arguments[1], covariance_type = arguments[2];
  const arma::uword n_features = std::stoul(arguments[4]), n_steps = std::stoul(arguments[3]);
  arma::mat samples, means;
  samples.load(directory + "/samples", arma::raw_binary);
  means.load(directory + "/means", arma::raw_binary);
  samples.reshape(n_features, samples.n_elem / n_features);
  means.reshape(n_features, means.n_elem / n_features);
  const arma::uword n_components = means.n_cols;
  const arma::rowvec weights(n_components, arma::fill::value(1.0 / n_components));
  if (covariance_type == "full") {
    arma::cube covariances(n_features, n_features, n_components);
    covariances.each_slice() = arma::eye(n_features, n_features);
    arma::gmm_full model;
    model.set_params(means, covariances, weights);
    time_steps(model, samples, n_steps);
  } else {
    arma::gmm_diag model;
    model.set_params(means, arma::mat(n_features, n_components, arma::fill::ones), weights);
    time_steps(model, samples, n_steps);
  }
}
