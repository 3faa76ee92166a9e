import pytest

from tests.support.lanes import install_plugin


@pytest.fixture(scope="session")
def plugin_site(tmp_path_factory):
    return install_plugin(tmp_path_factory.mktemp("plugin"))


@pytest.fixture
def with_plugin(operator, plugin_site):
    operator.env["PYTHONPATH"] = str(plugin_site)
    return operator
