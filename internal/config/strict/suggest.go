package strict

import (
	"fmt"
	"strings"

	"github.com/eksflow/eksflow/internal/text"
)

// Suggest returns the end of an error about an unknown name: the closest known name, or else a list of them.
func Suggest(word string, known []string) string {
	if best := Closest(word, known); best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "the choices are: " + text.JoinFirst(known, 30)
}

// Closest returns the known word that word is most likely a typo of, or "" if none is close.
func Closest(word string, known []string) (best string) {
	nearest := min(len(word)/3+1, 3) + 1
	for _, candidate := range known {
		if d := editDistance(strings.ToLower(text.Truncate(word, 100)), strings.ToLower(candidate)); d < nearest {
			best = candidate
			nearest = d
		}
	}
	return best
}

// editDistance returns the Levenshtein distance between a and b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			above := row[j+1]
			row[j+1] = min(diagonal, row[j]+1, above+1)
			diagonal = above
		}
	}
	return row[len(b)]
}
