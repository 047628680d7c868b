// A program with a transform for the stack, and one for a single resource.
const pulumi = require("@pulumi/pulumi");

const append = (word) => (args) => ({
  props: { ...args.props, content: pulumi.interpolate`${args.props.content} ${word}` },
  opts: args.opts,
});

pulumi.runtime.registerResourceTransform(append("stack"));
const inputs = { path: "a.txt", content: pulumi.secret("hunter2") };
new pulumi.CustomResource("fs:index:File", "a", inputs, { protect: true, transforms: [append("own")] });
