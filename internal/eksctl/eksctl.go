// Package eksctl converts an eksctl ClusterConfig into a cluster file, offline.
//
// The converter reads the file through field, which records what is consumed. Whatever is left at the end gets a note,
// so a field that this package has never heard of is reported too.
package eksctl

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/internal/secrets/redact"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Kind says what became of a field that has a note.
type Kind string

// The kinds of note.
const (
	// NotEquivalent is for a field without which the cluster is less secure, or of another kind.
	NotEquivalent Kind = "notEquivalent"
	// LeftOut is for any other field that is not carried over.
	LeftOut Kind = "leftOut"
	// Changed is for a field or a default that is carried over, with a difference.
	Changed Kind = "changed"
)

// Note is a field of the eksctl file that needs attention.
type Note struct {
	Kind Kind   `json:"kind"`
	Path string `json:"path"`
	Line int    `json:"line"`
	// Message gives the reason, and what to do.
	Message string `json:"message"`
}

// Result is a converted file.
type Result struct {
	// File is the cluster file, with the report as comments.
	File  string `json:"file"`
	Notes []Note `json:"notes,omitempty"`
	// Problems are what validation finds in File, besides its notEquivalent list.
	Problems []string `json:"problems,omitempty"`
	// Valid is set if File passes validation.
	Valid bool `json:"valid"`
}

// NeedsAttention reports whether there is a note or a problem.
func (r Result) NeedsAttention() bool { return len(r.Notes) > 0 || !r.Valid }

// converter builds a cluster file from an eksctl file.
type converter struct {
	root *field
	out  api.Cluster
	// vpc is the existing VPC. It is nil if eksflow creates the network.
	vpc *existingVPC
	iam roleSet
	// roleOfAccount maps NAMESPACE/NAME to the name or the ARN of that service account's IRSA role.
	roleOfAccount map[string]string
	// objects are the Namespaces and ServiceAccounts to create.
	objects []object
	// windows is the amiFamily of a Windows group, if there is one.
	windows *field
}

// Convert converts an eksctl file. It returns an error for a file that is no ClusterConfig, or has malformed values.
func Convert(file config.File, options config.Options) (Result, error) {
	tree, err := file.Tree()
	if err != nil {
		return Result{}, err
	}
	found := new(findings)
	c := converter{root: newField(found, tree), roleOfAccount: map[string]string{}}
	if err := found.problems.In(file.Path(), nil).Err(); err != nil {
		return Result{}, err
	}
	if err := checkHeader(c.root, file.Path()); err != nil {
		return Result{}, err
	}

	c.convertMetadata(options)
	c.convertSettings()
	c.convertNetwork()
	c.convertClusterRole()
	c.convertAccess()
	c.convertAutoMode()
	c.convertNodeGroups()
	c.convertFargateProfiles()
	c.convertServiceAccounts()
	c.convertPodIdentities()
	c.convertAddons()
	c.finishIAM()
	c.finishManifest()
	c.root.listUnread()

	if len(found.problems) > 0 {
		return Result{}, slices.Compact(found.problems.In(file.Path(), nil))
	}
	return render(c.out, sortedNotes(found.notes))
}

const eksctlAPIVersion = "eksctl.io/v1alpha5"

func checkHeader(root *field, path string) error {
	const wantKind = "ClusterConfig"
	apiVersion, kind := root.get("apiVersion"), root.get("kind")
	switch rightVersion, rightKind := apiVersion.text() == eksctlAPIVersion, kind.text() == wantKind; {
	case apiVersion.text() == api.APIVersion:
		return fmt.Errorf("%s: this is already an eksflow file; import -f takes eksctl's %s", path, wantKind)
	case !rightVersion && !rightKind:
		return fmt.Errorf("%s: this is not an eksctl file, which has apiVersion: %s and kind: %s", path,
			eksctlAPIVersion, wantKind)
	case !rightVersion:
		apiVersion.reject("is %.60q; give %s", apiVersion.text(), eksctlAPIVersion)
	case !rightKind:
		kind.reject("is %.60q; give %s", kind.text(), wantKind)
	}
	return root.problems.In(path, nil).Err()
}

// sortedNotes returns the notes in the file's order, with paths that are safe to print.
func sortedNotes(notes []Note) []Note {
	slices.SortStableFunc(notes, func(a, b Note) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Path, b.Path))
	})
	notes = slices.Compact(notes)
	for i, note := range notes {
		notes[i].Path = commentText(text.Truncate(redact.URLs(note.Path), 200))
	}
	return notes
}
