# Print R's maximum log-likelihood for each case that real_peers.py has written to a folder.
#
#     Rscript benchmarks/real_work.R FOLDER
#
# A lone intercept gets 25 nodes of quadrature, and other GLMMs Laplace's approximation.

suppressMessages(library(lme4))
setwd(commandArgs(trailingOnly = TRUE)[1])
cases <- read.csv("cases.csv")

fit <- function(model, formula, data) {
  if (model == "linear") return(logLik(lmer(formula, data, REML = FALSE)))
  bars <- findbars(formula)
  lone <- length(bars) == 1 && identical(bars[[1]][[2]], 1)
  if (model == "survival") {
    formula[[2]] <- bquote(survival::Surv(.(formula[[2]]), status))
    return(logLik(survival::survreg(formula, data, maxiter = 200)))
  }
  if (model == "ordinal") {
    y <- as.character(formula[[2]])
    data[[y]] <- ordered(data[[y]])
    if (!length(bars)) return(logLik(ordinal::clm(formula, data = data)))
    return(logLik(ordinal::clmm(formula, data = data, nAGQ = if (lone) 25 else 1, Hess = FALSE)))
  }
  family <- if (model == "logistic") binomial else poisson
  found <- glmer(formula, data, family, nAGQ = if (lone) 25 else 1)
  # With quadrature, lme4 leaves out the saturated model's log-likelihood.
  y <- getME(found, "y")
  logLik(found) + if (lone && model == "poisson") sum(dpois(y, y, log = TRUE)) else 0
}

for (i in seq_len(nrow(cases))) {
  data <- read.csv(paste0(i, ".csv"), stringsAsFactors = TRUE)
  formula <- as.formula(gsub("C(", "factor(", cases$formula[i], fixed = TRUE))
  value <- try(suppressWarnings(suppressMessages(fit(cases$model[i], formula, data))), TRUE)
  cat(if (is.numeric(value)) sprintf("%.10f", value) else "nan", "\n")
}
