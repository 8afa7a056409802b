package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/internal/variables"
	"github.com/eksflow/eksflow/workflows/api"
)

// Options are the command-line settings that affect how a file is read.
type Options struct {
	// Override replaces the file's fields, where it is set.
	Override api.ClusterRef
	// Region is the default for a file that names none.
	Region string
	// Encrypted is set if payloads are encrypted, which allows literal secrets.
	Encrypted bool
}

// loader collects every problem in a file and in the local files that it names.
type loader struct {
	Options
	dir      string
	problems strict.Problems
	// packedBytes is the size of the local content packed so far.
	packedBytes int
	// manifestOfObject maps each object's key to the name of the manifest that has it.
	manifestOfObject map[string]string
	// valuePositions maps the path of each value from a values file to its place there.
	valuePositions map[string]position
	// checkRole checks NAME in ${role:NAME}.
	checkRole func(name string) error
}

func (f File) newLoader(options Options, problems strict.Problems) *loader {
	return &loader{
		Options: options, dir: filepath.Dir(f.path), problems: problems, manifestOfObject: map[string]string{},
		valuePositions: map[string]position{}, checkRole: variables.AnyRole,
	}
}

func (l *loader) add(problems strict.Problems) {
	for _, p := range problems {
		l.problems.Add(p.Path, "%s", p.Message)
	}
}

// Cluster returns the file as a cluster spec with its local files packed in, or every problem in it.
func (f File) Cluster(options Options) (api.Cluster, error) {
	var file api.Cluster
	path := f.path
	lines, problems := strict.YAML(f.data, &file)
	switch {
	case lines == nil:
		return file, problems.In(path, nil)
	case strings.HasPrefix(file.APIVersion, "eksctl.io/"), file.Kind == "ClusterConfig":
		return file, fmt.Errorf("%s: this is an eksctl file. For a new cluster, convert it with: "+
			"eksflow import -f %s. For a cluster that exists, write its file with: eksflow import NAME",
			path, text.ShellQuote(path))
	case file.Kind == api.FleetKind, file.Kind == api.UpgradeKind:
		return file, f.wrongKindError(file.Kind)
	case file.APIVersion != api.APIVersion && len(problems) > 0 && file.Kind != api.ClusterKind, len(lines) == 0:
		return file, fmt.Errorf("%s: this is not a cluster file, which begins with apiVersion: %s and kind: %s", path,
			api.APIVersion, api.ClusterKind)
	}

	explainNotEquivalent(problems)
	l := f.newLoader(options, problems)
	requireAPIVersionAndKind(&l.problems, file.APIVersion, file.Kind, api.ClusterKind)
	l.applyOverrides(&file)
	l.add(validate.Cluster(file))
	l.checkRole = validate.RoleVariableCheck(file)
	if items := spec.Items(file); len(items) <= spec.MaxItems {
		for _, item := range items {
			if item.Manifest != nil {
				l.loadManifest(item.Path, item.Manifest)
			} else if item.Release != nil {
				l.loadRelease(item.Path, item.Release)
			}
		}
	}
	l.checkLiteralSecrets("", file, lines)
	l.checkSize(file)
	return file, l.problems.In(path, lines).Err()
}

// NotEquivalentField marks a converted file that lacks something essential. It is no field of a cluster file, so the
// file is invalid until somebody removes it.
const NotEquivalentField = "notEquivalent"

// explainNotEquivalent rewords the problem that NotEquivalentField is unknown.
func explainNotEquivalent(problems strict.Problems) {
	for i, p := range problems {
		if p.Path == NotEquivalentField {
			problems[i].Message = "this file would give a less secure or a different kind of cluster than the eksctl " +
				"file that it was converted from; resolve each field listed here, and then delete the list"
		}
	}
}

func (l *loader) applyOverrides(file *api.Cluster) {
	if account := l.Override.Account; account != "" && file.Account != "" && account != file.Account {
		l.problems.Add("account", "is %s, but --account is %s; make them agree", file.Account, account)
	}
	file.Name = cmp.Or(l.Override.Name, file.Name)
	file.Region = cmp.Or(l.Override.Region, file.Region, l.Region)
	file.Account = cmp.Or(l.Override.Account, file.Account)
	file.AssumeRole = cmp.Or(l.Override.AssumeRole, file.AssumeRole)
}

const literalSecretMessage = "holds a literal secret, which would be stored in Temporal's history; " +
	secrets.LiteralAdvice

func (l *loader) reportLiteralSecret(at, where string) {
	if !l.Encrypted {
		l.problems.Add(at, "%s %s", where, literalSecretMessage)
	}
}

// resolvePath resolves a path in the cluster file, which is relative to that file and may use backslashes.
func (l *loader) resolvePath(name string) string {
	name = filepath.FromSlash(strings.ReplaceAll(name, `\`, "/"))
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(l.dir, name)
}
