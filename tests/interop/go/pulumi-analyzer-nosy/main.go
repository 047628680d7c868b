// A policy pack on Pulumi's Go SDK, which works only after Handshake and ConfigureStack. It objects to everything,
// and says what it was told of the stack.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/blang/semver"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/policyx"
)

func pack(stack *pulumi.Context) (policyx.PolicyPack, error) {
	region, _ := stack.GetConfig("cloud:region")
	told := fmt.Sprintf("%s/%s in %s, dry: %v", stack.Project(), stack.Stack(), region, stack.DryRun())
	policy := policyx.NewResourceValidationPolicy("everything", policyx.ResourceValidationPolicyArgs{
		EnforcementLevel: policyx.EnforcementLevelAdvisory,
		ValidateResource: func(_ context.Context, args policyx.ResourceValidationArgs) error {
			args.Manager.ReportViolation(told, "")
			return nil
		},
	})
	return policyx.NewPolicyPack("nosy", semver.Version{Major: 2}, policyx.EnforcementLevelAdvisory, []policyx.Policy{policy})
}

func main() {
	if err := policyx.Main(pack); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
