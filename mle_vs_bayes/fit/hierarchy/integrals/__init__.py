"""The ways of integrating the effects out, each an `Integral`."""
