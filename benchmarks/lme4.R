# Time one lme4 fit for hierarchies.py, and print a line of JSON.
#
#     Rscript benchmarks/lme4.R MODEL FORMULA DATA.csv INTERVALS

suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
formula <- as.formula(arguments[2])
data <- read.csv(arguments[3])

fit <- function(rows) {
  if (arguments[1] == "linear") {
    lmer(formula, rows, REML = FALSE)
  } else {
    glmer(formula, rows, binomial, nAGQ = 25)
  }
}

# A small fit first, so that loading the packages' code is not timed.
invisible(try(suppressWarnings(suppressMessages(fit(head(data, 500)))), silent = TRUE))
seconds <- system.time({
  model <- fit(data)
  if (arguments[4] == "True") suppressMessages(confint(model))
})[["elapsed"]]
cat(sprintf('{"seconds": %f, "log_likelihood": %f}\n', seconds, logLik(model)))
