// A program with two dynamic resources, the second of which depends on the first.
const pulumi = require("@pulumi/pulumi");

const jots = {
  prefix: "",
  async configure(request) {
    this.prefix = request.config.require("prefix");
  },
  async create({ path, text }) {
    require("node:fs").writeFileSync(path, this.prefix + text);
    return { id: path, outs: { path, text } };
  },
  async diff(_id, olds, news) {
    const moved = olds.path !== news.path;
    return { changes: moved || olds.text !== news.text, replaces: moved ? ["path"] : [] };
  },
  async update(_id, _olds, news) {
    return this.create(news);
  },
  async read(id) {
    return { id, props: { path: id, text: require("node:fs").readFileSync(id, "utf8").replace(this.prefix, "") } };
  },
  async delete(id) {
    require("node:fs").unlinkSync(id);
  },
};

const first = new pulumi.dynamic.Resource(jots, "first", { path: "first.txt", text: "hello" });
new pulumi.dynamic.Resource(jots, "second", { path: "second.txt", text: first.id });
