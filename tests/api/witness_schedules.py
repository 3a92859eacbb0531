"""Each documented response of the tag, for test_openapi.py."""


async def check_schedules(host, check, model, project):
    pass
