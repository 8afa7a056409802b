package protocol

// IsPartType reports whether a workflow type is that of a part: a child workflow that does some of the waves of a run
// with a long history. A part is not a run.
func IsPartType(workflowType string) bool {
	return workflowType == "ReplaceWaves" || workflowType == "DrainWaves"
}
