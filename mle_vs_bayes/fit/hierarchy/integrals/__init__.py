"""The ways of integrating the effects out.

Each is an `Integral`: `normal` (exact), `quadrature` and `laplace`. The last two work on the log
density term by term (`terms`). `selection` chooses among them, and is where a new one is offered.
"""
