package main

import (
	"context"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/action"
	"github.com/hashicorp/terraform-plugin-framework/action/schema"
)

// An action. Its outcome may be "refuse", "fail", "crash" or "wait".
type bell struct{}

func (bell) Metadata(_ context.Context, _ action.MetadataRequest, resp *action.MetadataResponse) {
	resp.TypeName = "hotel_ring"
}

func (bell) Schema(_ context.Context, _ action.SchemaRequest, resp *action.SchemaResponse) {
	resp.Schema.Attributes = map[string]schema.Attribute{
		"room":    schema.StringAttribute{Required: true},
		"outcome": schema.StringAttribute{Optional: true},
	}
}

func (bell) ModifyPlan(ctx context.Context, req action.ModifyPlanRequest, resp *action.ModifyPlanResponse) {
	if text(ctx, req.Config, "outcome") == "refuse" {
		resp.Diagnostics.AddError("Do not disturb", "")
	}
}

func (bell) Invoke(ctx context.Context, req action.InvokeRequest, resp *action.InvokeResponse) {
	room := text(ctx, req.Config, "room")
	note("ring %s", room)
	resp.SendProgress(action.InvokeProgressEvent{Message: "ringing " + room})
	switch text(ctx, req.Config, "outcome") {
	case "fail":
		resp.Diagnostics.AddError("Nobody answers", room)
	case "crash":
		os.Exit(7)
	case "wait":
		<-ctx.Done()
		note("hang up")
		resp.Diagnostics.AddError("It was cut short", "")
	}
}
