import aiohttp
from aiohttp import web

from faraday.gateway.server import Gateway
from faraday.sandbox import scratch_folder


def coder(name):
    async def answer(request):
        return web.Response(text=name)

    return answer


async def test_a_token_reaches_its_own_coder_and_only_while_its_rollout_lasts():
    with scratch_folder() as scratch:
        gateway = Gateway(scratch / "sock")
        connector = aiohttp.UnixConnector(str(scratch / "sock"))
        async with gateway.serving(), aiohttp.ClientSession(connector=connector) as client:

            async def ask(token, body=b""):
                headers = {"Authorization": f"Bearer {token}"}
                async with client.post("http://localhost/coder", headers=headers, data=body) as response:
                    return await response.text() if response.ok else response.status

            with gateway.admit(coder("a")) as a, gateway.admit(coder("b")) as b:
                tokens = [a.env["FARADAY_TOKEN"], b.env["FARADAY_TOKEN"], "guess"]
                assert [await ask(token) for token in tokens] == ["a", "b", 401]
            assert await ask(tokens[0]) == 401
