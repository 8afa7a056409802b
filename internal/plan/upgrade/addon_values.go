package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const checkAddonValues = "addon-configuration"

// AddonWrite is a version of an add-on that the plan sends to EKS with configuration values.
type AddonWrite struct {
	Name, Version string
	// values may hold credentials, so no finding quotes them.
	values   string
	fromFile bool
}

// AddonWrites lists the add-on versions that the plan sends with configuration values: the file's values where the
// action has settings, and otherwise the installed add-on's.
func AddonWrites(p *plan.Plan, installed []plan.Observed[api.Addon], file []api.Addon) (writes []AddonWrite) {
	add := func(name, version string, settings api.AddonSettings, isNew bool) {
		write := AddonWrite{Name: name, Version: version, fromFile: spec.IsGiven(settings.ConfigurationValues)}
		if i := slices.IndexFunc(file, func(a api.Addon) bool { return a.Name == name }); i >= 0 && write.fromFile {
			write.values = spec.AddonConfiguration(file[i].AddonSettings)
		} else if addon := plan.FindObserved(installed, name); addon != nil && !isNew {
			write.values = spec.AddonConfiguration(addon.Spec.AddonSettings)
		}
		if values := strings.TrimSpace(write.values); values != "" && values != "{}" {
			writes = append(writes, write)
		}
	}
	for _, action := range p.Actions {
		for _, kind := range []plan.KindOf[plan.VersionUpdate]{plan.UpdateAddon, plan.ConfigureAddon} {
			if update, err := kind.IntentOf(action); err == nil {
				add(update.Name, update.To, update.Settings, false)
			}
		}
		for _, kind := range []plan.KindOf[api.Addon]{plan.InstallAddon, plan.InstallNetworkAddon} {
			if addon, err := kind.IntentOf(action); err == nil {
				add(addon.Name, addon.Version, addon.AddonSettings, true)
			}
		}
	}
	return writes
}

func (w AddonWrite) object() string {
	return api.Resource{Kind: api.ResourceAddon, Name: w.Name}.String()
}

// CheckAddonValues validates a write's values against its version's JSON schema. It adds a finding and reports false
// if they are invalid, or if the schema is unusable.
func CheckAddonValues(p *plan.Plan, w AddonWrite, schema string, waivers []string) (fits bool) {
	compiled, err := compileSchema(schema)
	if err != nil {
		p.Findingf(api.SeverityWarning, checkAddonValues, w.object(), "check them against the add-on's documentation",
			"its configuration values were not checked, since EKS gives no usable schema for %s", w.Version)
		return false
	}
	violations := schemaViolations(w.values, compiled)
	if len(violations) == 0 {
		return true
	}
	show := fmt.Sprintf("aws eks describe-addon-configuration --addon-name %s --addon-version %s", w.Name, w.Version)
	whose := "its current"
	fix := "change them first, to fit both its current version and this one" +
		p.FlagOrFile(", or skip it with --skip-addon "+w.Name, "")
	if w.fromFile {
		whose = "the file's"
		fix = "correct its configurationValues"
	}
	p.Findingf(api.SeverityBlocker, checkAddonValues, w.object(), fix+"; to see the schema: "+show,
		"%s configuration values do not fit the schema of %s: %s", whose, w.Version, text.JoinFirst(violations, 5))
	plan.Waive(p.Findings[len(p.Findings)-1:], waivers)
	return false
}

// ReportSchemaDenied adds a finding that stops the run because the worker may not read the schema.
func ReportSchemaDenied(p *plan.Plan, w AddonWrite, waivers []string) {
	p.Findingf(api.SeverityCouldNotCheck, checkAddonValues, "schema of "+w.object(),
		"allow the worker eks:DescribeAddonConfiguration",
		"reading it was denied, so the configuration values were not checked against %s", w.Version)
	plan.Waive(p.Findings[len(p.Findings)-1:], waivers)
}

func compileSchema(schema string) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	if err != nil {
		return nil, err
	}
	const id = "addon:///schema.json"
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // A $ref opens no file and no URL.
	compiler.UseRegexpEngine(func(pattern string) (jsonschema.Regexp, error) {
		if compiled, err := regexp.Compile(pattern); err == nil {
			return compiled, nil
		}
		return regexp.MustCompile(""), nil // Go has no lookahead, so such a pattern is left to EKS.
	})
	if err := compiler.AddResource(id, document); err != nil {
		return nil, err
	}
	return compiler.Compile(id)
}

// schemaViolations names each key that violates the schema, and why. The libraries' own messages would
// quote the values.
func schemaViolations(values string, schema *jsonschema.Schema) []string {
	document, err := plan.ParseAddonValues(values)
	if err != nil {
		return []string{"they are not valid JSON or YAML"}
	}
	failure, failed := errors.AsType[*jsonschema.ValidationError](schema.Validate(document))
	if !failed || document == nil {
		return nil
	}
	return plan.SortedUnique(describeFailure(failure))
}

func describeFailure(failure *jsonschema.ValidationError) (violations []string) {
	report := func(verdict string, key ...string) {
		path := cmp.Or(strings.Join(slices.Concat(failure.InstanceLocation, key), "."), "the top level")
		violations = append(violations, text.Truncate(text.OneLine(path), 120)+" "+verdict)
	}
	switch cause := failure.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, inner := range failure.Causes {
			violations = append(violations, describeFailure(inner)...)
		}
	case *kind.AdditionalProperties:
		for _, key := range cause.Properties {
			report("is unknown", key)
		}
	case *kind.Required:
		for _, key := range cause.Missing {
			report("is missing", key)
		}
	case *kind.Type:
		report("must be of type " + strings.Join(cause.Want, " or "))
	case *kind.Enum, *kind.Const:
		report("has a value that is not allowed")
	default:
		report("breaks the rule " + cmp.Or(strings.Join(cause.KeywordPath(), "/"), "for it"))
	}
	return violations
}
