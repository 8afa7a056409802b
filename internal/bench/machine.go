package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
)

func hardware() (string, error) {
	model, cpuErr := procField("cpuinfo", "model name")
	memory, memoryErr := procBytes("meminfo", "MemTotal")
	return fmt.Sprintf("Hardware: %d cores (%s), %.0f GB, %s/%s", runtime.NumCPU(), cmp.Or(model, "model unknown"),
			memory/1e9, runtime.GOOS, runtime.GOARCH),
		errors.Join(cpuErr, memoryErr)
}

// peakMemory returns a running process's largest resident set. The figure from wait4 would include this process's,
// from before the exec.
func peakMemory(pid int) (bytes float64, err error) {
	return procBytes(fmt.Sprint(pid, "/status"), "VmHWM")
}

func procBytes(file, name string) (float64, error) {
	value, err := procField(file, name)
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
	return kibibytes * 1024, err
}

// procField returns a field of a file in /proc, or "" if there is no such field.
func procField(file, name string) (string, error) {
	data, err := os.ReadFile("/proc/" + file)
	if err != nil {
		return "", fmt.Errorf("the benchmark needs Linux's /proc: %w", err)
	}
	for line := range strings.Lines(string(data)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", nil
}
