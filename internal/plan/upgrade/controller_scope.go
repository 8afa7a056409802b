package upgrade

import "github.com/eksflow/eksflow/internal/plan"

func (u *planner) controllerScope() plan.ControllerScope {
	return plan.ControllerScope{Table: u.Controllers}
}
