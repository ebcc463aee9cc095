// Builds the extension into prebuilt/, which pip installs. With --check, fails if prebuilt/ is not what the source gives.

import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { promisify } from "node:util";
import { rspack } from "@rspack/core";

const here = import.meta.dirname;
const committed = join(here, "prebuilt");
const { name, description, license, devDependencies } = JSON.parse(readFileSync(join(here, "package.json"), "utf8"));
const [, version] = readFileSync(join(here, "../hive_nb/__init__.py"), "utf8").match(/__version__ = "(.+)"/);

// JupyterLab supplies every library at run time, in whichever version it has, so none is bundled.
const shared = Object.fromEntries(
  Object.keys(devDependencies)
    .filter((library) => /^(@jupyterlab|@lumino|@codemirror|react$)/.test(library))
    .map((library) => [library, { import: false, singleton: true, requiredVersion: false }]),
);

async function build(folder) {
  const stats = await promisify(rspack)({
    mode: "production",
    context: here,
    entry: {},
    devtool: false,
    output: { path: join(folder, "static"), filename: "[name].[contenthash].js", publicPath: "auto", uniqueName: name },
    optimization: { chunkIds: "named" },
    resolve: { extensions: [".ts", ".tsx", ".js"] },
    module: {
      rules: [
        { test: /\.tsx?$/, loader: "builtin:swc-loader", options: { detectSyntax: "auto", jsc: { target: "es2022" } } },
        { test: /\.css$/, type: "asset/source" },
      ],
    },
    plugins: [
      new rspack.container.ModuleFederationPluginV1({
        name,
        library: { type: "var", name: ["_JUPYTERLAB", name] },
        filename: "remoteEntry.[contenthash].js",
        exposes: { "./extension": { import: "./src/index.ts", name: "extension" } },
        shared,
      }),
    ],
  });
  if (stats.hasErrors()) throw new Error(stats.toString("errors-only"));

  const entry = readdirSync(join(folder, "static")).find((file) => file.startsWith("remoteEntry"));
  const jupyterlab = { schemaDir: "schema", _build: { load: `static/${entry}`, extension: "./extension" } };
  const write = (file, value) => writeFileSync(join(folder, file), `${JSON.stringify(value, null, 2)}\n`);
  write("package.json", { name, version, description, license, jupyterlab });
  write("install.json", { packageManager: "python", packageName: name });
  cpSync(join(here, "schema"), join(folder, "schemas", name), { recursive: true });
  write(`schemas/${name}/package.json.orig`, { name, version });
}

function contents(folder) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map((file) => join(file.parentPath, file.name));
  return new Map(paths.map((path) => [relative(folder, path), readFileSync(path, "utf8")]));
}

const fresh = mkdtempSync(join(tmpdir(), "hive-nb-extension-"));
try {
  await build(fresh);
  if (process.argv.includes("--check")) {
    const [wanted, found] = [contents(fresh), contents(committed)];
    const stale = [...new Set([...wanted.keys(), ...found.keys()])].filter((f) => wanted.get(f) !== found.get(f));
    if (stale.length) {
      console.error(`prebuilt/ is out of date: ${stale.join(", ")}. Run "make extension" and commit the result.`);
      process.exitCode = 1;
    }
  } else {
    mkdirSync(committed, { recursive: true });
    for (const old of readdirSync(committed)) rmSync(join(committed, old), { recursive: true });
    cpSync(fresh, committed, { recursive: true });
  }
} finally {
  rmSync(fresh, { recursive: true });
}
