package apply

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// The checks on which item owns an object. They cannot be waived.
const (
	CheckStillInFile = "still-in-file"
	CheckObjectOwner = "object-owner"
)

// maxObjectFindings limits the findings of one check. More are nearly always the same mistake again.
const maxObjectFindings = 10

// fileObjects maps each object's guard key to the items that own it, and to those that need it to exist.
type fileObjects struct {
	owners, users map[string][]string
}

func indexObjects(items []ItemPlan) *fileObjects {
	file := &fileObjects{owners: map[string][]string{}, users: map[string][]string{}}
	for _, item := range items {
		for _, key := range plan.SortedUnique(slices.Clone(item.Objects)) {
			file.owners[key] = append(file.owners[key], item.Name)
		}
		for _, key := range item.Needs {
			file.users[key] = append(file.users[key], item.Name)
		}
	}
	return file
}

func (f *fileObjects) has(ref api.ResourceRef) bool { return len(f.owners[guard.Key(ref)]) > 0 }

// excludeOwned removes from some deletions the objects that the file still has, with their cascades, and returns those
// objects as keep.
func (f *fileObjects) excludeOwned(all []api.Deletion) (deletions []api.Deletion, keep []api.ResourceRef) {
	spared := false
	for _, d := range all {
		if d.Via == "" {
			spared = f.has(d.ResourceRef)
			if spared {
				keep = append(keep, d.ResourceRef)
			}
		}
		// A cascade directly follows its root in the list. What an update deletes has no root there.
		if !spared || d.Via != "" && d.Via != keep[len(keep)-1].String() {
			deletions = append(deletions, d)
		}
	}
	return deletions, keep
}

// blockSharedObjects adds a blocker for each object that two items own. Each would undo the other's work at every
// apply.
func (a *planner) blockSharedObjects(items []ItemPlan, file *fileObjects) {
	names := map[string]string{}
	for _, item := range items {
		for key, name := range item.Names {
			names[key] = name
		}
	}
	reported := map[string]bool{}
	for _, item := range items {
		for _, key := range item.Objects {
			if owners := file.owners[key]; len(owners) > 1 && !reported[key] && len(reported) < maxObjectFindings {
				reported[key] = true
				a.Findingf(api.SeverityBlocker, CheckObjectOwner, cmp.Or(names[key], "an object of "+item.Name),
					"keep it in one of them; a patch can change another item's object",
					"more than one item has it: %s", text.JoinFirst(owners, 5))
			}
		}
	}
}

// blockNeededDeletions adds a blocker for each deletion that cascades to an object that the file still has, or that
// removes one that an item needs. With replaces set, the deleted object itself is recreated, and so does not count.
func (a *planner) blockNeededDeletions(file *fileObjects, title string, deletions []api.Deletion, replaces bool) {
	var roots []string
	lost := map[string][]string{}
	for _, d := range deletions {
		root := cmp.Or(d.Via, d.String())
		owners := file.owners[guard.Key(d.ResourceRef)]
		users := file.users[guard.Key(d.ResourceRef)]
		var reason string
		switch {
		case d.Via != "" && len(owners) > 0:
			reason = d.String() + " of " + owners[0] + " would go with it"
		case d.Via != "" && len(users) > 0:
			reason = d.String() + ", which " + users[0] + " needs, would go with it"
		case !replaces && len(users) > 0:
			reason = "it is needed by " + text.JoinFirst(users, 5)
		default:
			continue
		}
		if lost[root] == nil {
			roots = append(roots, root)
		}
		lost[root] = append(lost[root], reason)
	}
	for _, root := range roots[:min(len(roots), maxObjectFindings)] {
		a.Findingf(api.SeverityBlocker, CheckStillInFile, root,
			"leave it in the file as it was, or first take out of the file what depends on it",
			"the step %q would delete what the file still has: %s", title, text.JoinFirst(lost[root], 6))
	}
}

func namespaceRef(name string) api.ResourceRef { return api.ResourceRef{Kind: "Namespace", Name: name} }

// NamespaceKey returns a Namespace's key in ItemPlan.Needs.
func NamespaceKey(name string) string { return guard.Key(namespaceRef(name)) }

// deletedSet has the objects that earlier actions delete.
type deletedSet map[api.ResourceRef]bool

func (g deletedSet) add(deletions []api.Deletion) {
	for _, d := range deletions {
		g[d.ResourceRef] = true
	}
}

// helmRevisionsRef returns one Ref that represents all the Secrets in which Helm stores a release.
func helmRevisionsRef(namespace, name string) api.ResourceRef {
	return api.ResourceRef{Kind: "Secret", Namespace: namespace, Name: "sh.helm.release.v1." + name}
}

var revisionNumber = regexp.MustCompile(`^(sh\.helm\.release\.v1\..+)\.v\d+$`)

func (g deletedSet) has(ref api.ResourceRef) bool {
	revisions := ref
	revisions.Name = revisionNumber.ReplaceAllString(ref.Name, "$1")
	return g[ref] || g[revisions]
}

// pruneNamespaceContents removes from each Namespace's cascade what an earlier action, or an earlier delete of the same
// action, has already deleted. A Namespace that is empty by then holds no data.
func (g deletedSet) pruneNamespaceContents(all []api.Deletion) (deletions []api.Deletion) {
	earlier := deletedSet{}
	for len(all) > 0 {
		root, end := all[0], 1
		for end < len(all) && all[end].Via == root.String() {
			end++
		}
		cascade := slices.Clone(all[1:end])
		if root.ResourceRef == namespaceRef(root.Name) && guard.HasContents(root) {
			cascade = slices.DeleteFunc(cascade, func(d api.Deletion) bool {
				return g.has(d.ResourceRef) || earlier[d.ResourceRef]
			})
			var contents []api.ResourceRef
			for _, d := range cascade {
				if d.Namespace == root.Name {
					contents = append(contents, d.ResourceRef)
				}
			}
			root.Data = guard.DescribeContents(contents)
		}
		earlier.add(all[:end])
		deletions = append(append(deletions, root), cascade...)
		all = all[end:]
	}
	return deletions
}
