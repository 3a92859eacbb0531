class LadderMethods:
    pass
