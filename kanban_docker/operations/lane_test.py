"""`lanes test`: runs a lane's image, setup, services and check on its base, as the dispatcher would.

It all happens on a throwaway board, so it needs no dispatcher, disturbs none, and leaves nothing in the repository.
"""

import codecs
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from typing import NamedTuple, Protocol

from kanban_docker.board import claims, creation, receipts, runs, steps
from kanban_docker.board.claims import Claim
from kanban_docker.board.endings import headline
from kanban_docker.board.store import Board
from kanban_docker.dispatch import admission, inputs, network_settings, readiness
from kanban_docker.dispatch.loop import open_loop
from kanban_docker.dispatch.reconcile import Dispatcher
from kanban_docker.errors import Forbidden, Invalid, KanbanError, NotFound, did_you_mean
from kanban_docker.lanes import editing, loader
from kanban_docker.lanes.hosts import HostRule, is_link_local, parse_target
from kanban_docker.lanes.model import Lane
from kanban_docker.lanes.runtime_kinds import LOCAL_CONTAINERS
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.operations.actors import Actor
from kanban_docker.operations.throwaway import throwaway_board
from kanban_docker.operations.waiting import Listen
from kanban_docker.pipeline import code
from kanban_docker.runtimes.protocol import Progress
from kanban_docker.workspaces import folders

MOST_HOSTS = 20  # That one test asks about
_POLL = 0.1
_PATIENCE = 1.0  # A program that waited longer for a host to be allowed may have given up.
_AGENT_START_LIMIT = 120.0
_NO_HOST = "none.invalid"  # Gives setup the proxy, so that we hear which hosts it wants.
_KEYS_ABOUT_OTHER_LANES = {"reviewer", "may_assign"}


class Console(NamedTuple):
    """The person who runs the test."""

    step: Callable[[str], None]  # What has passed, or comes next
    output: Callable[[str], None]  # What setup and the check print, as it comes
    progress: Callable[[], AbstractContextManager[Progress]]  # Of pulls and builds
    warn: Callable[[str], None]
    may_allow: Callable[[str], bool] | None  # Asked of each host that setup is refused


class ModelProbe(Protocol):
    """Stands in for an agent's provider. Front ends pass it in, since the proxies are a layer above this one."""

    url: str

    def has_request(self) -> bool: ...

    def prove(self, spec: RunSpec) -> str: ...


OpenProbe = Callable[[], AbstractContextManager[ModelProbe]]


def try_lane(board: Board, actor: Actor, name: str, console: Console, listen: Listen, open_probe: OpenProbe) -> Lane:
    """Return the lane if it works. Raises KanbanError, with the cause, for the first part of it that does not."""
    actor.require_operator()
    name, lanes = name.strip().lower(), loader.load(board.paths.home).lanes
    if not (lane := lanes.get(name)):
        raise NotFound(f"there is no lane '{name}'.{did_you_mean(name, lanes)} See `kanban-docker lanes`.")
    if lane.kind.is_outside:
        raise Invalid(f"the workers of '{name}' run elsewhere and claim their own cards, so there is nothing to test.")
    network_settings.read()
    if lane.kind.is_remote:
        console.warn("The lane is tried on this machine's engine. `kanban-docker doctor` tries the Swarm's nodes.")
        lane = lane.model_copy(update={"runtime": LOCAL_CONTAINERS})
    keys = lane.model_fields_set - _KEYS_ABOUT_OTHER_LANES - lane.kind.unused_keys
    config = {"lanes": {name: lane.model_dump(mode="json", include=keys, exclude_none=True)}}
    board.paths.make_state()
    with (
        throwaway_board(config, inside=board.paths.state) as scratch,  # On the disk that real runs use
        open_loop(scratch) as loop,
        listen(loop.dispatcher),
    ):
        trial = _Trial(board, loop.dispatcher, name, console)
        try:
            trial.prepare_images()
            trial.set_up_and_check()
        except (Forbidden, Invalid) as error:
            # The fault is the lane's, so the exit status is not that of a bad command.
            raise KanbanError(str(error)) from error
        if problem := inputs.missing_secrets(trial.spec):
            raise KanbanError(f"if `serve` is started from this shell, {problem}")
        if lane.agent:
            with open_probe() as probe:
                trial.prove_model(probe)
    return lane


def rule_for(host_port: str) -> str | None:
    """The entry of setup_hosts for a refused host. None for a link-local address, where clouds keep their keys."""
    target = parse_target(host_port)
    if is_link_local(target.host):
        return None
    return str(HostRule(target.host, None if target.port == 443 else target.port))


class _RefusedHosts:
    """The hosts that setup is refused. The proxy holds each connection while the main thread decides on its host."""

    def __init__(self) -> None:
        self.still_refused: dict[str, None] = {}  # In order
        self.kept_setup_waiting = False
        self._answers: dict[str, bool | None] = {}  # By rule
        self._changed = threading.Condition()
        self._is_closed = False

    def ask(self, host_port: str) -> str | None:
        """Wait for the answer, and return the host's rule if it is allowed. Called on the proxy's threads."""
        rule, began = rule_for(host_port), time.monotonic()
        with self._changed:
            if rule and (rule in self._answers or len(self._answers) < MOST_HOSTS):
                self._answers.setdefault(rule, None)
                self._changed.wait_for(lambda: self._answers[rule] is not None or self._is_closed)
                if self._answers[rule]:
                    self.kept_setup_waiting |= time.monotonic() - began > _PATIENCE
                    return rule
            self.still_refused[host_port] = None
        return None

    def answer(self, decide: Callable[[str], bool]) -> None:
        for rule in [rule for rule, answer in self._answers.copy().items() if answer is None]:
            is_allowed = decide(rule)
            with self._changed:
                self._answers[rule] = is_allowed
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()


class _Trial:
    def __init__(self, real_board: Board, dispatcher: Dispatcher, name: str, console: Console) -> None:
        self._home, self._name, self._console = real_board.paths.home, name, console
        self._dispatcher, self._board, self._config = dispatcher, dispatcher.board, dispatcher.lanes.current
        self._lane: Lane = self._config.lanes[name]
        self.spec = self._lane.spec
        self._hosts = _RefusedHosts()
        dispatcher.supervisor.setups.ask_for_host = self._hosts.ask

    def prepare_images(self) -> None:
        runtimes, spec = self._dispatcher.runtimes, self.spec
        readiness.require_mounts(self._home, spec, runtimes)
        if not runtimes[spec.runtime].is_ready(spec):
            with self._console.progress() as tell:
                runtimes[spec.runtime].prepare(spec, tell)
        if spec.in_container:
            self._console.step("The image is ready.")

    def set_up_and_check(self) -> None:
        check = self.spec.check if self.spec.repo else None
        parts = {"setup": self.spec.setup, "services": self.spec.services, "check": check}
        names = ", ".join(name for name, is_set in parts.items() if is_set)
        if not check:
            self._console.warn(
                "The check is not run, as the lane has no repo." if self.spec.check else "The lane has no check."
            )
        if not (names or (self.spec.repo and self.spec.workdir)):
            return
        with closing(self._hosts):
            while True:
                self._hosts.kept_setup_waiting = False
                claim = self._claim_check(check or ["sh", "-c", ":"], names or "workdir")
                self._run(claim, show=True)
                run = runs.of_card(self._board, claim.task_id)[-1]
                if run.outcome != "spawn_failed" or not self._hosts.kept_setup_waiting:
                    break
        self._report_refusals(claim)
        cause = headline(run.error or run.summary or "it was cut short")
        if run.outcome != "passed":
            raise KanbanError(f"the check {cause}" if run.outcome == "failed" else cause)
        self._console.step(f"Passed: {names or 'workdir'}.")

    def prove_model(self, probe: ModelProbe) -> None:
        """Start the agent, since only it knows which model it will ask for, and have the probe ask for that one."""
        self._console.step(f"Starting {self.spec.agent}, to try its key and model.")
        spec = replace(self.spec, model_url=probe.url, setup=None, services={}, max_runtime=_AGENT_START_LIMIT)
        card = creation.create(self._board, creation.NewCard("Say OK", assignee=self._name, workspace_kind="scratch"))
        place = folders.Place(self._board.paths.workspaces / card.id)
        with self._board.write():
            claim = admission.take(self._board, card, spec, place, self._config.dispatcher.claim_ttl, served=True)
        self._run(claim, until=probe.has_request, show=False)
        if not probe.has_request():
            run = runs.of_card(self._board, card.id)[-1]
            raise KanbanError(f"{spec.agent} did not get as far as its model: {run.error or run.summary}")
        self._console.step(f"Passed: the provider took the key, and {probe.prove(self.spec)} answered.")

    def _claim_check(self, check: list[str], names: str) -> Claim:
        """Open a run like that of a landing's check, with nothing on top of the base."""
        spec, revision, place = replace(self.spec, check=check), "", ""
        if spec.setup and not (spec.setup_hosts or spec.network):
            spec = replace(spec, setup_hosts=[_NO_HOST])
        new = creation.NewCard("lanes test", assignee=self._name, workspace_kind="scratch")
        if spec.repo:
            new = new._replace(workspace_kind="worktree", workspace_path=str(spec.repo))
        card = creation.create(self._board, new)
        if spec.repo:
            branch = code.begin(self._board, card.id, spec.repo, spec.base)
            revision, place = branch.head, f" on {branch.base} ({branch.head[:12]})"
        else:
            folders.make(self._board.paths, self._board.paths.workspaces / card.id)
        self._console.step(f"Trying {names}{place}.")
        step = steps.Step(card.id, "land", self._name, spec.to_json(), revision)
        with self._board.write():
            steps.put(self._board, step)
        claim = admission.admit_step(self._board, self._config, step, served=True)
        assert claim, "nobody else can move a card of this board"
        return claim

    def _run(self, claim: Claim, *, show: bool, until: Callable[[], bool] = lambda: False) -> None:
        """See a run through, or stop it once `until` holds. With `show`, copy its log to the console."""
        (path := self._board.paths.log(claim.task_id)).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        decoder, has_ended = codecs.getincrementaldecoder("utf-8")("replace"), False
        with open(path, "rb") as log, ThreadPoolExecutor(1) as pool:
            supervising = pool.submit(self._supervise, claim.run_id)
            try:
                while not (has_ended or until()):
                    has_ended = bool(wait([supervising], _POLL).done)
                    if show and (text := decoder.decode(log.read(), has_ended)):
                        self._console.output(text)
                    self._hosts.answer(self._allow)
            finally:
                if not supervising.done():  # With no grace, since nothing of it is kept.
                    claims.amend(self._board, claim.run_id, stop_reason="superseded", stop_at=0)
        supervising.result()

    def _supervise(self, run_id: int) -> None:
        while claims.get(self._board, run_id).active:
            self._dispatcher.supervisor.supervise(run_id)
            time.sleep(_POLL)

    def _allow(self, rule: str) -> bool:
        """Add a host to the real lane's setup_hosts, if the person agrees."""
        if not (self._console.may_allow and self._console.may_allow(rule)):
            return False
        editing.add_host(self._home, self._name, rule, key="setup_hosts")
        self.spec = replace(self.spec, setup_hosts=[*self.spec.setup_hosts, rule])
        self._console.step(f"Added {rule} to setup_hosts.")
        return True

    def _report_refusals(self, claim: Claim) -> None:
        if refused := list(self._hosts.still_refused):
            can_add = not self._console.may_allow and any(map(rule_for, refused))
            cure = f" To add them to setup_hosts: kanban-docker lanes test {self._name} --allow" if can_add else ""
            self._console.warn(f"Setup was refused these hosts: {', '.join(refused[:MOST_HOSTS])}.{cure}")
        if refused := receipts.hosts(self._board, claim.run_id)[1]:
            self._console.warn(f"The check was refused these hosts, which allow_hosts lacks: {', '.join(refused)}.")
