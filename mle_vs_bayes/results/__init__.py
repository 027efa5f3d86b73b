"""The frozen records that fits pass to renderers, and their saved form."""

type Floats = tuple[float, ...]
