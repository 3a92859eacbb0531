def own(ladder):
    return [each for each in ladder.entries if each.origin != "built-in"]


async def states(ladders, directory):
    return [(each.name, each.state) for each in own(await ladders.load(str(directory)))]


async def bodies(ladders, directory):
    return {
        each.name: each.body for each in own(await ladders.load(str(directory))) if each.state == "active"
    }


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)
