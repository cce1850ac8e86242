"""Someone at the dashboard. They tell the truth as they found it, and may act on it much later."""

import asyncio
from contextlib import suppress

from proxy.model import CallState
from tests.simulation import inside
from tests.simulation.callers import pay

_ACTIONS = ("retry", "force", "cancel", "resolve", "resolve")


async def operate(world):
    rng = world.rng
    await asyncio.sleep(rng.uniform(1, 3))
    for _ in range(rng.choice((2, 4))):
        if not (ids := [id for id, record in world.records().items() if record.state is not CallState.DONE]):
            return
        await asyncio.sleep(rng.uniform(0, rng.choice((1, 4, 10))))
        if await act(world, call_id := rng.choice(ids), rng.choice(_ACTIONS)):
            payment = world.owners(call_id)[-1].payment
            if payment.keyed and rng.random() < 0.7:
                await pay(world, payment, most_calls=2)


async def act(world, call_id, action):
    """Whether the proxy did it."""
    if not (view := await _at_some_replica(world, lambda engine: inside.look_up(engine, call_id))):
        return False
    options, payment = {}, world.owners(call_id)[-1].payment
    if action == "force" and any(world.owners(it)[-1].payment is payment for it in view.rivals):
        return False  # They are shown that the app has made this payment again, and cannot vouch for it.
    if action in ("resolve", "force"):
        charged = await _check_at_psp(world, call_id)
        resolves = charged or action == "resolve"
        action, options = ("resolve", {"charged": charged}) if resolves else ("retry", {"force": True})
    await asyncio.sleep(world.rng.choice((0, 0, world.rng.uniform(0, 4))))
    world.log("ops", "asks to {} {} {}", action, call_id[:9], options or "")
    world.actions.append((call_id, action))
    if done := await _at_some_replica(world, lambda engine: inside.act(engine, action, view, **options)):
        world.seen.add(f"operator's {action}")
    return bool(done)


async def _check_at_psp(world, call_id):
    """The PSP's support can also see requests that are still being worked on, and waits for those."""
    world.log("ops", "checks {} at the PSP", call_id[:9])
    owner = world.owners(call_id)[-1]
    while any(send.pending for send in world.sends_of(owner)):
        await asyncio.sleep(0.5)
    return any(send.state == "paid" for send in world.sends_of(owner))


async def _at_some_replica(world, request):
    async def serve():
        with suppress(*inside.REFUSALS):
            return await request(replica.engine)

    replica = await world.some_replica()
    task = replica.loop.create_task(serve())
    while not (task.done() or replica.dead):
        await asyncio.sleep(0.1)
    return task.result() if task.done() else None
