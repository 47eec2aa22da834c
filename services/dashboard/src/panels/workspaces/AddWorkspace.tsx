import { useMutation } from "@tanstack/react-query";
import { type ComponentProps, type FormEvent, useState } from "react";
import { call } from "../../api/client";
import { refresh, useMay, useRead, useTeam } from "../../api/queries";
import { Dialog, FormEnd } from "../../ui/Dialog";
import { Choices, Field, Input } from "../../ui/Form";

interface Props {
  onAdded: (workspace: { workspace_id: string }) => void;
  onClose: () => void;
}

const SOURCES = [
  ["path", "Path"],
  ["git", "Git URL"],
  ["empty", "Empty"],
] as const;
const BLANK = { path: "", user: "", url: "", branch: "", token: "", name: "" };

/** Open for as long as it is rendered. */
export default function AddWorkspace({ onAdded, onClose }: Props) {
  const [admin, team] = [useMay("admin"), useTeam()];
  const [source, setSource] = useState<(typeof SOURCES)[number][0]>(admin ? "path" : "git");
  const [given, setGiven] = useState(BLANK);
  const me = useRead("GetIdentity", {}).data?.user;
  const add = useMutation({
    mutationFn: async () => {
      const { path, user, url, branch, token, name } = given;
      if (source === "path") return call("RegisterWorkspace", { path: path.trim(), user: user.trim() });
      if (source === "empty") return call("CreateWorkspace", { name });
      // Any other URL is refused next, with the reason.
      const host = /^\s*https:\/\/([^/@]+)\//i.exec(url)?.[1];
      if (token && host) await call("SetGitCredential", { host, token });
      return call("CreateWorkspace", { url, branch, name });
    },
    onSuccess: (workspace) => {
      void refresh();
      // Another's workspace cannot be opened.
      source === "path" && ![me, ""].includes(given.user.trim()) ? onClose() : onAdded(workspace);
    },
  });
  const submit = (event: FormEvent) => {
    event.preventDefault();
    // The chat's own form may be around it.
    event.stopPropagation();
    add.mutate();
  };
  const input = (name: keyof typeof BLANK, more: ComponentProps<"input"> & { "data-autofocus"?: boolean } = {}) => (
    <Input
      autoCapitalize="none"
      value={given[name]}
      onChange={(event) => setGiven({ ...given, [name]: event.target.value })}
      {...more}
    />
  );
  const first = { "data-autofocus": true, required: true };
  return (
    <Dialog title="Add a workspace" onClose={onClose}>
      <form className="stack" onSubmit={submit}>
        <div className="row">
          <Choices
            label="Source"
            value={source}
            options={SOURCES.slice(admin ? 0 : 1)}
            onChange={(chosen) => {
              add.reset();
              setSource(chosen);
            }}
          />
        </div>
        {source === "path" && (
          <>
            <Field
              label="Folder"
              hint="Its full path, on the machine that runs Terret. Runs can reach only this folder."
            >
              {input("path", { ...first, placeholder: "/home/you/project" })}
            </Field>
            {team && (
              <Field label="User" hint="Whose workspace it is to be, if not yours.">
                {input("user")}
              </Field>
            )}
          </>
        )}
        {source === "git" && (
          <>
            <Field label="Repository">
              {input("url", { ...first, inputMode: "url", placeholder: "https://github.com/team/project" })}
            </Field>
            <Field label="Branch">{input("branch", { placeholder: "The default branch" })}</Field>
            <Field label="Name">{input("name", { placeholder: "The repository’s name" })}</Field>
            <Field
              label="Access token"
              hint="For a private repository, and to push, unless you have stored one for this host. Commands never see it."
            >
              {input("token", { type: "password" })}
            </Field>
          </>
        )}
        {source === "empty" && <Field label="Name">{input("name", first)}</Field>}
        <FormEnd verb="Add workspace" error={add.error} busy={add.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}
