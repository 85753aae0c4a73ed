import asyncio

from app.kube.lanes import Lanes, lane_of


def test_a_lane_takes_the_whole_width_again_once_the_other_is_idle():
    async def scenario():
        lanes, in_flight, full = Lanes(), [], asyncio.Event()

        async def slow_call():
            async with lanes.turn(lane_of("POST", "/api/v1/namespaces/slow/pods/p/binding")):
                in_flight.append(1)
                if len(in_flight) == 64:
                    full.set()
                await full.wait()

        async with lanes.turn(lane_of("GET", "/api/v1/nodes")):
            calls = asyncio.gather(*(slow_call() for _ in range(64)))
            await asyncio.sleep(0)
            assert len(in_flight) == 32
        await asyncio.wait_for(calls, 5)

    asyncio.run(scenario())
