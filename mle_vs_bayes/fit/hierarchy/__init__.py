"""Everything that is particular to a model with latent variables, such as group effects.

`latent` finds them, and `joint` gives them coordinates in which `integrals` can integrate them out.
`likelihood` and `posterior` offer the result through the interfaces of any other model, the latter
with the `joint_sampler`. The rest report on it: `effects` and `summary` on each group, `reml` on
the variances, `groupings` to the checks, and `predictions` on new rows.

Throughout, `x` holds the parameters unconstrained and `theta` the same on their own scales. `v`
holds the effects' coordinates, `z` those whitened for the sampler, and `u` is `x` folded.

How a built-in model should write its group effects
---------------------------------------------------
Any form is found from the graph. This one is the fastest, and gives the plainest rows::

    sd = pm.HalfNormal("sd", scale)                          # shape (k,) for k uncorrelated terms
    z = pm.Normal("z", dims="subject")                       # or ("subject", "term")
    effect = pm.Deterministic("subject", sd * z, dims="subject")
    mean = X @ beta + effect[index]                          # or (effect[index] * Z).sum(axis=1)

- Scale first and index afterwards. The mean is then a fixed matrix times vectors the size of the
  groups, and with normal noise a step costs groups and not rows. Keep `X`, `Z` and `index` free of
  parameters; they may be `pm.Data`.
- For two correlated terms, give the SDs and the correlation variables of their own, such as
  ``cor = pm.Uniform("cor", -1, 1)``, and write ``effect = z @ root.T`` with ``root = [[sd[0], 0],
  [sd[1] * cor, sd[1] * sqrt(1 - cor**2)]]``. Each row is then one coordinate, which profiles
  fastest and reaches 0 or ±1 exactly. For more terms use `pm.LKJCholeskyCov`, with Deterministics
  as rows.
- Annotate ``latent=["z"]``, so that nothing rests on detection, and leave the effects out of
  `var_names`. `effects()` reports the Deterministic that scales `z`, under its `labels` or dims.
- Write binary and count responses with ``logit_p=eta`` and ``mu=exp(eta)``.
"""
