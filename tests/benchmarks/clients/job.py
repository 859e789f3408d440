"""What every client is given: the tool, the settings and the ways to run its tasks."""

import os
import sys
import time

URL, MODEL = os.environ["LYMAN_BASE_URL"], os.environ["LYMAN_MODEL"]
TASKS, STREAM = int(sys.argv[1]), "--stream" in sys.argv
AT_ONCE = TASKS if "--all-at-once" in sys.argv else 32
PROMPT, MAX_ROUNDS = "You are a helpful assistant.", 1000
PATIENCE = 300  # seconds; with a thousand turns at once, a busy loop misses the usual 5 to connect


def work(size: int, sleep: float) -> str:
    """Do some work.

    Args:
        size: Bytes of result.
        sleep: Seconds to take.
    """
    if sleep:
        time.sleep(sleep)
    return "@result".ljust(size, "x")


def show(piece):
    if piece:
        print(piece, end="", flush=True)


def on_threads(ask):
    if TASKS == 1:
        return print(ask())
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return print(*pool.map(lambda _: ask(), range(TASKS)), sep="\n")


def on_a_loop(ask):
    import asyncio

    async def main():
        slots = asyncio.Semaphore(AT_ONCE)

        async def one():
            async with slots:
                return await ask()

        print(*await asyncio.gather(*[one() for _ in range(TASKS)]), sep="\n")

    asyncio.run(main())
