"""The process that runs selectors, under a budget. Its standard input is a socket from `Sandbox`.

It loads the CEL library once and leaves the work to a fork of itself, so a crash costs only another fork.
"""

import mmap
import os
import resource
import signal
from functools import lru_cache
from multiprocessing.connection import Connection

import orjson

from app.dra.cel import compile_selector
from app.dra.questions import Answer

_SECONDS, _SECONDS_PER_DEVICE = 0.1, 0.001  # of CPU time for one question; a usual device takes 0.05 ms
_MEMORY = 128 * 2**20
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP)


def serve() -> None:
    compile_selector("true")  # the first takes long, so it is done before any fork
    pipe, is_asked = Connection(0), mmap.mmap(-1, 1)  # a flag that both processes see
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while True:
        if (child := os.fork()) == 0:
            os._exit(_answer_questions(pipe, is_asked))
        ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if is_asked[0] and ending == -signal.SIGPROF:
            _send(pipe, Answer([], f"costs too much: it took over {_SECONDS} s of CPU time"))
        elif is_asked[0] and -ending in _CRASHES:
            _send(pipe, Answer([], f"crashes the CEL library ({signal.Signals(-ending).name})"))
        elif ending:  # the pipe has closed, or somebody has killed it
            return
        is_asked[0] = False


def _answer_questions(pipe: Connection, is_asked: mmap.mmap) -> int:
    """Returns 0 to be replaced by a fresh fork: on being sent None, or after a flaw."""
    compiled = lru_cache(maxsize=8)(compile_selector)
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    try:
        while question := pipe.recv():
            is_asked[0] = True
            # The signal ends the process, wherever in the library it is.
            signal.setitimer(signal.ITIMER_PROF, _SECONDS + _SECONDS_PER_DEVICE * len(question.devices))
            try:
                evaluate = compiled(question.text)
                answer = Answer([evaluate(device) for device in question.devices])
            except MemoryError:
                answer = Answer([], f"costs too much: it took over {_MEMORY >> 20} MiB of memory")
            except ValueError as error:
                answer = Answer([], f"cannot be compiled: {error}"[:250])
            except Exception as error:
                answer = Answer([], f"cannot be evaluated: {error}"[:250])
            signal.setitimer(signal.ITIMER_PROF, 0)
            is_asked[0] = False
            _send(pipe, answer)
            if answer.flaw:
                break
    except (EOFError, OSError):
        return 1
    return 0


def _send(pipe: Connection, answer: Answer) -> None:
    """As JSON: whoever reads a pickle trusts its writer."""
    pipe.send_bytes(orjson.dumps(list(answer)))


if __name__ == "__main__":
    serve()
