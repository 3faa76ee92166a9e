"""The tests that every other kind of lane passes, with this tier's fixtures."""

from tests.lanes import test_conformance

globals().update({name: test for name, test in vars(test_conformance).items() if name.startswith("test_")})
