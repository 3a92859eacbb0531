"""Each documented response of the tag, for test_openapi.py."""


async def check_monitors(host, check, model, project):
    pass
