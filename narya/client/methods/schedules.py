class SchedulesMethods:
    pass
