package protocol

// IsWavesType reports whether a workflow type is that of a child that does some of the waves of a run with a long
// history. Such a child is not a run.
func IsWavesType(workflowType string) bool {
	return workflowType == "ReplaceWaves" || workflowType == "DrainWaves"
}
