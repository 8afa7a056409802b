package ami

import (
	"regexp"
	"slices"
	"strings"
)

// These match an instance type by its family: a series, a generation and options, where g means Graviton.
var (
	armType    = regexp.MustCompile(`^(a1\.|[a-z]+\d+g|p\d\w*-gb)`)
	nvidiaType = regexp.MustCompile(`^(p\d|g4dn|g[235-9]|gr\d)`)
	neuronType = regexp.MustCompile(`^(inf|trn)\d`)
)

// Accelerator returns NVIDIA or NEURON for the first of some instance types that has one, and otherwise "".
func Accelerator(instanceTypes []string) string {
	for _, name := range instanceTypes {
		switch {
		case nvidiaType.MatchString(name):
			return "NVIDIA"
		case neuronType.MatchString(name):
			return "NEURON"
		}
	}
	return ""
}

// For returns the kind that is like k, a plain one for x86, and suits some instance types. It has drivers for their
// accelerator if such a kind exists. It is empty if no kind like k runs on their processor.
func (k Kind) For(instanceTypes []string) Kind {
	processor := "x86_64"
	if slices.ContainsFunc(instanceTypes, armType.MatchString) {
		processor = "ARM_64"
	}
	system, variant, _ := strings.Cut(string(k), "x86_64")
	if accelerator := Accelerator(instanceTypes); accelerator != "" {
		if k.Family() == "AL2" {
			accelerator = "GPU"
		}
		accelerated := Kind(system + processor + "_" + accelerator + strings.TrimPrefix(variant, "_STANDARD"))
		if accelerated.IsKnown() {
			return accelerated
		}
	}
	if plain := Kind(system + processor + variant); plain.IsKnown() {
		return plain
	}
	return ""
}
