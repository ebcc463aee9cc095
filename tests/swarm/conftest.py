from tests.support.clis import clis  # noqa: F401
