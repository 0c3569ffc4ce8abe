"""Where scenes are scored: in threads, in local processes, or on a Dask cluster."""

import multiprocessing
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from joblib import cpu_count
from joblib.externals import loky

from ..dataset.reading import Plan
from ..errors import FixyError, Mention
from ..tracking import Bundler
from .learning import read_pieces
from .scoring import Tally

T = TypeVar("T")

THREADS = 3  # one reads, one scores, one writes
BOXES_A_PROCESS = 300_000  # a process takes seconds to start, which fewer boxes do not repay
BOXES_FOR_A_SPARE = 80_000  # it only tracks, so it has started by the time that these are read
BOXES_A_CLOUD = 200  # as much work as a sample's cloud, of which about one in five is read
MAX_PROCESSES = 16  # unless asked for: beyond this, one database is the limit
IDLE_TIMEOUT_S = 30  # ends the processes of a run that was killed
DASK_CONNECT_TIMEOUT_S = 10
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Pool:
    executor: futures.Executor
    size: int
    shares_memory: bool = False
    deaths: tuple[type[BaseException], ...] = (futures.BrokenExecutor,)

    def check(self, trial: Callable[[], None]) -> None:
        """Tries a task, so that workers who cannot do the job are refused before anything is written."""
        if self.shares_memory:
            return
        try:
            self.executor.submit(trial).result()
        except Exception as error:
            raise FixyError(
                f"The workers cannot run this job: {error}. They need the same packages, any code of "
                "your own in a form that pickles, and the database at the address that this process uses"
            ) from error

    def run(self, tasks: Iterable[Callable[[], T]]) -> Generator[T, None, None]:
        """Gives results as they come. Only a few tasks are out at a time, which bounds the memory."""
        waiting, out = iter(tasks), set[futures.Future[T]]()
        try:
            while True:
                out |= {self.executor.submit(task) for task in islice(waiting, 2 * self.size - len(out))}
                if not out:
                    return
                done, out = futures.wait(out, return_when=futures.FIRST_COMPLETED)
                yield from (future.result() for future in done)
        except self.deaths as error:
            raise FixyError(
                "A worker died, perhaps for lack of memory, so the run is incomplete. Run again with ",
                Mention("changed_only", True),
                " to finish it",
            ) from error
        finally:
            if not isinstance(self.executor, loky.ProcessPoolExecutor):  # which ends its own
                for future in out:
                    future.cancel()


@dataclass(frozen=True)
class Workers:
    """What the user asked for."""

    num_workers: int | None = None
    dask: Any = None

    def __post_init__(self) -> None:
        if self.dask is None:
            return
        if not isinstance(self.dask, str | _distributed().Client) or not self.dask:
            raise FixyError(Mention("dask"), f" must be a Client or a scheduler's address, not {self.dask!r}")

    @contextmanager
    def start(self, plan: Plan, own_code: bool) -> Iterator[Pool]:
        """A user's own code may not pickle, so it goes to other processes only on request."""
        processes = self.num_workers or (1 if own_code else _worthwhile_processes(plan))
        processes = min(int(processes), len(plan.scenes))
        with ExitStack() as stack:
            if self.dask is not None:
                yield _dask_pool(self.dask, stack)
            elif processes > 1:
                yield Pool(stack.enter_context(_processes(processes, Tally)), processes)
            else:
                threads = stack.enter_context(futures.ThreadPoolExecutor(THREADS))
                yield Pool(threads, THREADS, shares_memory=True)

    def spare(self, plan: Plan, own_code: bool) -> AbstractContextManager[futures.Executor | None]:
        """A process that shares in fitting, for a run that is too small for workers but long enough."""
        if (
            self.num_workers
            or self.dask
            or own_code
            or len(plan.scenes) < 2
            or plan.n_boxes < BOXES_FOR_A_SPARE
        ):
            return nullcontext()
        leaves_a_core_idle = _worthwhile_processes(plan) == 1 and _most_processes() > 1
        return _processes(1, Bundler) if leaves_a_core_idle else nullcontext()


@contextmanager
def _processes(count: int, needed: type) -> Iterator[futures.Executor]:
    """They load the module of what is `needed` while this process does other work."""
    # Unlike multiprocessing, loky does not run the user's script again in each process.
    executor = loky.ProcessPoolExecutor(count, timeout=IDLE_TIMEOUT_S, env=_ONE_THREAD)
    try:
        for _ in range(count):
            executor.submit(needed)
        yield executor
    finally:
        executor.shutdown(kill_workers=True)


def _most_processes() -> int:
    """A daemon may have no children."""
    return 1 if multiprocessing.current_process().daemon else min(cpu_count(), MAX_PROCESSES)


def _worthwhile_processes(plan: Plan) -> int:
    boxes, with_clouds = plan.n_boxes, plan.n_boxes + BOXES_A_CLOUD * plan.n_samples
    if with_clouds // BOXES_A_PROCESS > max(boxes // BOXES_A_PROCESS, 1):
        (first,) = read_pieces([plan.scenes[0].take(slice(0, 1))]).values()
        boxes = with_clouds if first.scene.load_points else boxes
    return max(1, min(_most_processes(), boxes // BOXES_A_PROCESS))


def _dask_pool(client: Any, stack: ExitStack) -> Pool:
    distributed = _distributed()
    if isinstance(client, str):
        try:
            connected = distributed.Client(client, timeout=DASK_CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise FixyError(f"No Dask scheduler answers at {client!r}: {error}") from None
        client = stack.enter_context(connected)
    size = max(16, sum(client.nthreads().values()))  # a cluster that grows on demand must see a queue
    return Pool(
        client.get_executor(pure=False), size, deaths=(distributed.KilledWorker, futures.CancelledError)
    )


def _distributed() -> Any:
    try:
        import distributed
    except ImportError:
        raise FixyError('Running on Dask needs it installed: pip install "fiftyone-fixy[dask]"') from None
    return distributed
