# Writes r_local_fits.csv, so that the tests need no R:  Rscript r_local_fits.R
set.seed(1)
n <- 120
a <- runif(n, 0, 10)
b <- rlnorm(n)
w <- runif(n, 1, 3)
y <- sin(a) + sqrt(b) + rt(n, 3) / 4
exact <- loess.control(surface = "direct", statistics = "exact")
direct <- function(formula, ...) loess(formula, control = exact, ...)
surface <- direct(y ~ a + b, span = 0.5)
results <- data.frame(
  a, b, w, y,
  lowess = lowess(a, y, f = 0.3, iter = 3, delta = 0)$y[rank(a)],
  lowess_plain = lowess(a, y, f = 0.3, iter = 0, delta = 0)$y[rank(a)],
  loess_curve = fitted(direct(y ~ a)),
  loess_robust = fitted(direct(y ~ a, span = 0.4, family = "symmetric")),
  loess_weighted = fitted(loess(y ~ a + b, weights = w, degree = 1, control = exact)),
  loess_surface = fitted(surface),
  loess_surface_se = predict(surface, se = TRUE)$se.fit
)
write.csv(format(results, digits = 17), "r_local_fits.csv", row.names = FALSE, quote = FALSE)
