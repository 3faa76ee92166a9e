"""A Python and Node project whose tests need PostgreSQL and private packages."""

from tests.support.operator import SCRIPT
from tests.support.repos import Repo

IMAGE, DATABASE_IMAGE = "kanban-docker-test-project", "kanban-docker-test-postgres"
TOKEN = "made-up-index-token-0123456789"
FILES = {
    "requirements.txt": "pricing==1.0\n",
    "package.json": '{"name": "shop", "dependencies": {"shout": "1.0.0"}}',
    ".gitignore": "__pycache__/\n",
    "setup.sh": """
        python3 -m venv .venv
        .venv/bin/pip config --quiet set global.index-url "http://ci:$INDEX_TOKEN@$INDEX/simple"
        .venv/bin/pip install --quiet --trusted-host "$INDEX" --requirement requirements.txt
        npm config set "registry=http://$INDEX" "//$INDEX/:_authToken=$INDEX_TOKEN" audit=false update-notifier=false
        npm install --silent
    """,
    "test.sh": """
        .venv/bin/pricing
        node -e 'process.exit(require("shout")("a") === "A" ? 0 : 1)'
        psql -qv ON_ERROR_STOP=1 -h localhost -U postgres -c 'CREATE TABLE orders (id int)'
    """,
}


def shop(path, index):
    """Return the repository and a lane for it."""
    repo = Repo(path, FILES)
    return repo, {
        **SCRIPT,
        "image": IMAGE,
        "repo": str(path),
        "env": {"INDEX": index.address},
        "setup": "sh -e setup.sh",
        "setup_secrets": ["INDEX_TOKEN"],
        "setup_hosts": [index.address],
        "services": {"db": {"image": DATABASE_IMAGE, "port": 5432}},
        "check": "sh -e test.sh",
    }
