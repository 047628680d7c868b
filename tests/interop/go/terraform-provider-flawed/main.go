// A provider on terraform-plugin-framework whose types have one defect each, apart from flawed_sound.
// Each resource is a file in the configured directory. The file "urls" beside that directory notes each url that is planned.
package main

import (
	"context"
	"log"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// Each names the type flawed_NAME.
const (
	sound         = "sound"
	panics        = "panic"         // It panics on a label that is not ASCII.
	races         = "race"          // It panics if it has two plans to make at once.
	hangs         = "hang"          // It never plans a size of zero.
	contradicts   = "contradiction" // Its plan trims the label.
	promises      = "promise"       // Its plan takes an unknown size for zero.
	unstable      = "unstable"      // Its plan lists the tags in the order of a Go map.
	null          = "null"          // It cannot read an item that is null or unknown.
	quotes        = "quote"         // Its error quotes a password that is too long.
	warns         = "warning"       // Its warning quotes a password that has a space.
	copies        = "copy"          // Its plan copies the password into the summary.
	createDiffers = "create"        // Its create drops a tag that is empty.
	drifts        = "drift"         // Its read sorts the items.
	stuck         = "stuck"         // It cannot delete a resource that is enabled.
)

func main() {
	options := providerserver.ServeOpts{Address: "example.com/tests/flawed"}
	if err := providerserver.Serve(context.Background(), func() provider.Provider { return flawed{} }, options); err != nil {
		log.Fatal(err)
	}
}

var settings struct {
	Directory types.String `tfsdk:"directory"`
	Token     types.String `tfsdk:"token"`
}

type flawed struct{}

func (flawed) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "flawed"
}

func (flawed) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema.Attributes = map[string]schema.Attribute{
		"directory": schema.StringAttribute{Required: true},
		"token":     schema.StringAttribute{Optional: true},
	}
}

func (flawed) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	resp.Diagnostics.Append(req.Config.Get(ctx, &settings)...)
}

func (flawed) DataSources(context.Context) []func() datasource.DataSource { return nil }

func (flawed) Resources(context.Context) (all []func() resource.Resource) {
	flaws := []string{
		sound, panics, races, hangs, contradicts, promises, unstable, null, quotes, warns, copies, createDiffers, drifts, stuck,
	}
	for _, flaw := range flaws {
		all = append(all, func() resource.Resource { return thing{flaw} })
	}
	return all
}
