package main

import (
	"fmt"
	"strings"
	"time"
)

// row is one figure. One without a target is there to explain the others.
type row struct {
	measure, target, measured string
	met                       bool
}

func table(rows []row) string {
	var out strings.Builder
	out.WriteString("| Measure | Target | Measured | Result |\n|---|---|---|---|\n")
	for _, r := range rows {
		result := "missed"
		if r.target == "" {
			result = ""
		} else if r.met {
			result = "met"
		}
		fmt.Fprintf(&out, "| %s | %s | %s | %s |\n", r.measure, r.target, r.measured, result)
	}
	return out.String()
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) }

func ratio(a, b time.Duration) float64 { return a.Seconds() / b.Seconds() }
