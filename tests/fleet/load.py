"""Many payments through a fleet, and what the PSP's own books say about the answers."""

import asyncio
import time
from collections import Counter

import aiohttp

from proxy.sandbox import Fault

DEFINITE_NO = {"BusinessDecline", "PermanentError", "RateLimited", "InfrastructureError"}
CARD, TOKEN, NOTE = "4242424242424242", "sk_live_0123456789abcdef", "a note in both bodies"


def every_fault(hang, late):
    """`hang` should outlast the attempt timeout, and `late` must end within `absent_after`."""
    quick = ["429", "503_before", "500_after", "html_502_after", "drop_before", "drop_after", "cut_after"]
    return [*quick, Fault("hang_before", hang), Fault("hang_after", hang), Fault("late_commit", late)]


async def at_rate(count, per_second, pay, callers=None):
    """Starts `pay(n)` on a fixed schedule, however slow the earlier ones are, while a caller is free."""
    start, tasks, free = time.monotonic(), [], asyncio.Semaphore(callers or count)
    for number in range(count):
        await asyncio.sleep(max(0, start + number / per_second - time.monotonic()))
        await free.acquire()
        tasks.append(asyncio.create_task(pay(number)))
        tasks[-1].add_done_callback(lambda _: free.release())
    return await asyncio.gather(*tasks)


async def in_parallel(count, callers, pay):
    results, numbers = [None] * count, iter(range(count))

    async def caller():
        for number in numbers:
            results[number] = await pay(number)

    await asyncio.gather(*(caller() for _ in range(callers)))
    return results


def payer(client, fleet, path, *, again=(), retries=20, **options):
    """Pays order N under its key. It tries the next replica if one is gone, or the outcome is in `again`."""

    async def pay(number):
        result, answers = None, 0
        for turn in range(number, number + 200):
            try:
                url = fleet[turn % len(fleet)].url(path)
                result = await client.pay(url, f"order-{number}", key=f"key-{number}", **options)
                if result.outcome not in again or (answers := answers + 1) > retries:
                    break
            except aiohttp.ClientError:
                pass
            await asyncio.sleep(min(0.2 * (turn - number + 1), 2))
        return result

    return pay


def card_for(number):
    """One payment in twenty is declined."""
    return "declined" if number % 20 == 7 else CARD


def shopper(client, fleet, path, *, headers=None, **options):
    """A `payer` whose payments carry secrets. The sandbox repeats `currency`, and the proxy keeps no list."""
    options |= {"headers": {"Authorization": f"Bearer {TOKEN}"} | (headers or {}), "currency": [NOTE]}
    return lambda number: payer(client, fleet, path, card=card_for(number), **options)(number)


def judge(results, charged):
    """Counts of right answers, unknowns, and each way of being wrong."""
    verdicts = Counter()
    for number, result in enumerate(results):
        charges = charged.get(f"order-{number}", 0)
        if charges > 1:
            verdicts["charged twice"] += 1
        elif result is None:
            verdicts["unanswered"] += 1
        elif result.outcome == "Success":
            verdicts["paid" if charges else "false yes"] += 1
        elif result.outcome in DEFINITE_NO:
            verdicts["false no" if charges else "failed"] += 1
        else:
            verdicts["unknown"] += 1
    print(dict(verdicts), dict(Counter(result.code for result in results if result)))
    assert verdicts.keys() <= {"paid", "failed", "unknown"}
    return verdicts
