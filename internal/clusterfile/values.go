package clusterfile

import (
	"encoding/json"
	"errors"
	"fmt"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
)

// place is a line of a values file.
type place struct {
	file string
	line int
}

// mergeValues replaces a release's values files with what they hold, beneath its own values.
func (l *loader) mergeValues(at string, r *spec.Release) {
	var values helm.Values
	merge := func(document json.RawMessage) error {
		var layer helm.Values
		if spec.Given(document) && utiljson.Unmarshal(document, &layer) != nil {
			return errors.New("values must be an object")
		}
		values = helm.MergeValues(values, layer)
		return secrets.CheckJSON(document)
	}
	for i, name := range r.ValuesFiles {
		for _, document := range l.readValues(at, i, l.path(name)) {
			if err := merge(document.JSON); err != nil {
				l.problems.Add(fmt.Sprintf("%s.valuesFiles[%d]", at, i), "%s: %v", l.path(name), err)
			}
			for path, line := range document.Lines {
				l.written[at+".values."+path] = place{l.path(name), line}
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

// refuseLiterals names each literal secret where it was written, which may be in a values file.
func (l *loader) refuseLiterals(file spec.Cluster, lines strict.Lines) {
	if l.Encrypted {
		return
	}
	for _, literal := range file.LiteralSecrets() {
		mistake := strict.Problem{Path: literal.Path, Message: "it " + literalSecret + literal.Otherwise()}
		if where, elsewhere := l.written[literal.Path]; elsewhere && lines[literal.Path] == 0 {
			mistake.File, mistake.Line, mistake.Path = where.file, where.line, literal.InValues
		}
		l.problems = append(l.problems, mistake)
	}
}
