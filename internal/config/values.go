package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/variables"
	"github.com/eksflow/eksflow/workflows/api"
)

// position is a line in a values file.
type position struct {
	file string
	line int
}

// mergeValues merges a release's values files in order, then its inline values, and stores the result as its values.
func (l *loader) mergeValues(at string, r *api.Release) {
	var values helm.Values
	merge := func(document json.RawMessage) error {
		var layer helm.Values
		if spec.IsGiven(document) && utiljson.Unmarshal(document, &layer) != nil {
			return errors.New("values must be an object")
		}
		values = helm.MergeValues(values, layer)
		return cmp.Or(variables.Check(document, l.checkRole), secrets.ValidateReferencesInJSON(document))
	}
	for i, name := range r.ValuesFiles {
		for _, document := range l.readValues(at, i, l.resolvePath(name)) {
			if err := merge(document.JSON); err != nil {
				l.problems.Add(fmt.Sprintf("%s.valuesFiles[%d]", at, i), "%s: %v", l.resolvePath(name), err)
			}
			for path, line := range document.Lines {
				l.valuePositions[at+".values."+path] = position{l.resolvePath(name), line}
			}
		}
	}
	err := merge(r.Values)
	if err == nil {
		r.Values, err = json.Marshal(values)
	}
	if err != nil {
		l.problems.Add(at+".values", "%v", err)
	}
	r.ValuesFiles = nil
}

func (l *loader) readValues(at string, i int, path string) []strict.ValuesDocument {
	data, err := readFile(path, spec.MaxFileSize, "move large content into the chart")
	if err != nil {
		l.problems.Add(fmt.Sprintf("%s.valuesFiles[%d]", at, i), "%s: %v", path, err)
		return nil
	}
	documents, problems := strict.ValuesFile(data)
	l.problems = append(l.problems, problems.In(path, nil)...)
	return documents
}

// checkLiteralSecrets reports each literal secret at the line where it was written, which may be in a values file.
func (l *loader) checkLiteralSecrets(prefix string, file api.Cluster, lines strict.Lines) {
	if l.Encrypted {
		return
	}
	for _, literal := range validate.LiteralSecrets(file) {
		literal.Path = prefix + literal.Path
		problem := strict.Problem{Path: literal.Path, Message: "it " + literalSecretMessage + literal.HarmlessAdvice()}
		if where, elsewhere := l.valuePositions[literal.Path]; elsewhere && lines[literal.Path] == 0 {
			problem.File = where.file
			problem.Line = where.line
			problem.Path = literal.ValuesPath
		}
		l.problems = append(l.problems, problem)
	}
}
