class MonitorsMethods:
    pass
