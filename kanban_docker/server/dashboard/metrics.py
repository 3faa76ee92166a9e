"""`/healthz` and `/metrics`."""

from collections.abc import Iterable, Iterator, Sequence

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from kanban_docker.board import cards, overview, spending
from kanban_docker.dispatch import status
from kanban_docker.dispatch.reconcile import IDLE_TICK
from kanban_docker.errors import Unavailable
from kanban_docker.operations import queries
from kanban_docker.server.dashboard.site import OurSite, Site

router = APIRouter()
_STALLED = 4 * IDLE_TICK


@router.get("/healthz")
def health(site: OurSite) -> Response:
    """Say whether a restart is called for, which an engine's outage is not. Anyone may ask, so it gives no detail."""
    try:
        site.watcher.version()
    except Unavailable:
        return JSONResponse({"status": "the board cannot be read"}, 503)
    if site.seconds_stalled() > _STALLED:
        return JSONResponse({"status": "the dispatcher is not finishing its passes"}, 503)
    return JSONResponse({"status": "ok"})


@router.get("/metrics")
def metrics(site: OurSite) -> Response:
    return Response(generate_latest(_BoardCollector(site)), media_type=CONTENT_TYPE_LATEST)


def _family(name: str, meaning: str, labels: Sequence[str], rows: Iterable[Sequence[str | float]]) -> Metric:
    """Build a metric. Each row has the labels' values, then the figure."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"kanban_{name}", meaning, labels=labels)
    for *values, figure in rows:
        family.add_metric(list(map(str, values)), float(figure))
    return family


class _BoardCollector(Collector):
    """Reads the board at each scrape, so the figures survive restarts and include what other programs did."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def collect(self) -> Iterator[Metric]:
        board = self._site.board
        columns, known = overview.columns(board, overview.Filter(), limit=0), status.read(board)
        runs, workers = overview.ended_runs(board), queries.workers_by_lane(board)
        people = {
            "review": columns["review"].total,
            "unblock": columns["blocked"].total,
            "land": overview.count_unlanded(board),
        }
        busy = [(lane, workers[lane]) for lane in sorted({*known.lanes, *workers})]
        ready = [(name, lane.problem is None) for name, lane in known.lanes.items()]
        spent = {lane: spans["total"] for lane, spans in spending.by_lane(board).items()}.items()
        tokens = [(lane, each.tokens) for lane, each in spent]
        dollars = [(lane, each.cost_usd) for lane, each in spent if each.cost_usd is not None]
        unpriced = [(lane, each.unpriced_tokens) for lane, each in spent]
        age = cards.stats(board)["oldest_ready_age_seconds"] or 0
        seconds = [(lane, outcome, took) for lane, outcome, _, took in runs]
        yield _family("cards", "Cards on the board.", ["status", "lane"], overview.counts(board))
        yield _family("cards_needing_person", "Cards that wait for a person.", ["action"], people.items())
        yield _family("oldest_ready_age_seconds", "Since the oldest ready card was made.", [], [[age]])
        yield _family("workers", "Runs that hold a card.", ["lane"], busy)
        yield _family("lane_ready", "0 while a lane cannot start workers.", ["lane"], ready)
        yield _family("config_valid", "0 while lanes.toml has a mistake.", [], [[known.config_error is None]])
        yield _family("runs_total", "Runs that have ended.", ["lane", "outcome"], [run[:3] for run in runs])
        yield _family("run_seconds_total", "The time that they took.", ["lane", "outcome"], seconds)
        yield _family("model_tokens_total", "Tokens that agents have used.", ["lane"], tokens)
        yield _family("model_cost_dollars_total", "The estimated cost of those with a price.", ["lane"], dollars)
        yield _family("model_unpriced_tokens_total", "Those with no known price.", ["lane"], unpriced)
        yield _family("passes_total", "Reconcile passes of this dispatcher.", [], [[self._site.reconcile_count()]])
