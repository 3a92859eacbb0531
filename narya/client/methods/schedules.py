from narya import operations
from narya.client.methods.common import EveryItem, Method


class SchedulesMethods:
    create_schedule = Method(operations.CreateSchedule)
    schedules = Method(operations.ListSchedules)
    all_schedules = EveryItem(operations.ListSchedules)
    schedule = Method(operations.GetSchedule)
    fires = Method(operations.ListFires)
    all_fires = EveryItem(operations.ListFires)
    fire_schedule = Method(operations.FireSchedule)
    pause_schedule = Method(operations.PauseSchedule)
    resume_schedule = Method(operations.ResumeSchedule)
    cancel_schedule = Method(operations.CancelSchedule)
