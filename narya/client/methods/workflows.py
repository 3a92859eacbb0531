class WorkflowsMethods:
    pass
