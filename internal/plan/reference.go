package plan

import "fmt"

// The kinds of AWS resource that a file refers to and other tools create.
const (
	SubnetReference        = "subnet"
	SecurityGroupReference = "security group"
	RoleReference          = "IAM role"
	PolicyReference        = "IAM policy"
	TemplateReference      = "launch template"
)

// Reference is an AWS resource that an action needs but does not create.
type Reference struct {
	Kind string
	// ID is a role's or a policy's ARN, a launch template's ID or name, or any other resource's ID.
	ID string
	// Version is a launch template's version, if the file gives one.
	Version string
	// NeededBy is the title of the first action that needs it.
	NeededBy string
}

func (r Reference) String() string {
	if r.Version != "" {
		return fmt.Sprintf("%s %s version %s", r.Kind, r.ID, r.Version)
	}
	return r.Kind + " " + r.ID
}
