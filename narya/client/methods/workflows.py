from narya import operations
from narya.client.methods.common import EveryItem, Method


class WorkflowsMethods:
    workflows = Method(operations.ListWorkflows)
    all_workflows = EveryItem(operations.ListWorkflows)
    start_workflow = Method(operations.StartWorkflowRun)
    workflow_runs = Method(operations.ListWorkflowRuns)
    all_workflow_runs = EveryItem(operations.ListWorkflowRuns)
    workflow_run = Method(operations.GetWorkflowRun)
    workflow_steps = Method(operations.ListWorkflowSteps)
    all_workflow_steps = EveryItem(operations.ListWorkflowSteps)
    cancel_workflow_run = Method(operations.CancelWorkflowRun)
    resume_workflow_run = Method(operations.ResumeWorkflowRun)
