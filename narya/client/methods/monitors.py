from narya import operations
from narya.client.methods.common import EveryItem, Method


class MonitorsMethods:
    start_monitor = Method(operations.StartMonitor)
    monitors = Method(operations.ListMonitors)
    all_monitors = EveryItem(operations.ListMonitors)
    monitor_output = Method(operations.GetMonitorOutput)
    kill_monitor = Method(operations.KillMonitor)
