import { useMutation } from "@tanstack/react-query";
import { Ban, Check, Download, Pencil, Pin, PinOff, ShieldCheck, ShieldOff, Trash2 } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";
import { call, type Of, type Request } from "../../api/client";
import { refresh, useMay } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Buttons, Dialog } from "../../ui/Dialog";
import { download, fromBase64 } from "../../ui/download";
import { Field, TextArea } from "../../ui/Form";
import { Problem } from "../../ui/States";
import { saveSkill } from "./AddSkills";
import { skillUrl, withQuery } from "./links";
import style from "./Skills.module.css";
import { Review } from "./TrustSkills";

type Skill = Of<"Skill">;

// By version. Closing the dialog by accident loses nothing.
const edits = new Map<string, string>();

export function SkillActions({ skill, version, workspace }: { skill: Skill; version?: string; workspace: string }) {
  const [, navigate] = useLocation();
  const [reviewing, review] = useState<Skill>();
  const [editing, edit] = useState<Of<"SkillFile">[]>();
  const { skill_id, name, digest, scope, status, pinned } = skill;
  const [member, owns] = [useMay("member"), useMay(scope === "team" ? "admin" : "member")];
  const which = { skill: skill_id, workspace_id: workspace };
  const update = (fields: Partial<Request<"UpdateSkill">>) => call("UpdateSkill", { ...which, ...fields });
  // A removed folder that is still followed keeps its place as a skipped skill, which enabling reads again.
  const off = status === "disabled" || (status === "skipped" && skill.reason.startsWith("You removed it."));
  async function save() {
    const { file_name, data } = await call("ArchiveSkill", { ...which, version });
    download(file_name, [fromBase64(data)]);
  }
  async function remove() {
    await (scope === "team" ? call("RemoveTeamSkill", { skill: skill_id }) : call("RemoveSkill", which));
    navigate(withQuery("/skills", { workspace }));
  }
  const lost = `All its versions go too${scope === "team" ? ", for everyone" : ""}.`;
  return (
    <div className="row wrap">
      {member && scope === "workspace" && (status === "untrusted" || status === "refused") && (
        <Button look="primary" icon={ShieldCheck} onClick={() => review(skill)}>
          Review and trust
        </Button>
      )}
      {member && version && (
        <Action
          icon={pinned ? PinOff : Pin}
          title="A pinned skill's instructions are in every session from the start"
          run={() => update({ pinned: !pinned })}
        >
          {pinned ? "Unpin" : "Pin"}
        </Action>
      )}
      {member && (version || off) && (
        <Action icon={off ? Check : Ban} run={() => update({ disabled: !off })}>
          {off ? "Enable" : "Disable"}
        </Action>
      )}
      {member && scope === "workspace" && (status === "active" || status === "shadowed") && (
        <Action
          icon={ShieldOff}
          run={() =>
            call("TrustSkills", { workspace_id: workspace, skills: [{ skill_id, digest, name }], refuse: true })
          }
        >
          Take back trust
        </Action>
      )}
      {owns && version && skill.origin !== "synced" && (
        <Action icon={Pencil} run={async () => edit((await call("ExportSkill", { ...which, version })).files)}>
          Edit
        </Action>
      )}
      {version && (
        <Action icon={Download} run={save}>
          Export
        </Action>
      )}
      {owns && (
        <Action
          icon={Trash2}
          run={remove}
          ask={{
            title: `Remove ${name}?`,
            detail: skill.origin === "synced" ? `${lost} Its folder stays, and is ignored until you enable it.` : lost,
            verb: "Remove",
          }}
        >
          Remove
        </Action>
      )}
      {reviewing && <Review workspaceId={workspace} skills={[reviewing]} onClose={() => review(undefined)} />}
      {editing && version && (
        <Edit skill={skill} version={version} files={editing} workspace={workspace} onClose={() => edit(undefined)} />
      )}
    </div>
  );
}

interface EditProps {
  skill: Skill;
  version: string;
  /** SKILL.md comes first. */
  files: Of<"SkillFile">[];
  workspace: string;
  onClose: () => void;
}

function Edit({ skill, version, files: [manifest, ...others], workspace, onClose }: EditProps) {
  const [, navigate] = useLocation();
  const [text, setText] = useState(
    () => edits.get(version) ?? new TextDecoder().decode(fromBase64(manifest?.data ?? "")),
  );
  const save = useMutation({
    mutationFn: () => saveSkill(skill.source, text, others, skill.scope === "team", skill.local_only),
    onSuccess: ([added]) => {
      edits.delete(version);
      onClose();
      navigate(skillUrl(added?.skill?.skill_id ?? skill.skill_id, workspace), { replace: true });
      void refresh();
    },
  });
  return (
    <Dialog title={`Edit ${skill.name}`} wide onClose={onClose}>
      <Field
        label="SKILL.md"
        hint="Saving makes a new version, with the same other files. Another name makes another skill."
      >
        <TextArea
          data-autofocus
          className={style.editor}
          spellCheck={false}
          value={text}
          onChange={({ target }) => {
            edits.set(version, target.value);
            setText(target.value);
          }}
        />
      </Field>
      <Problem error={save.error} />
      <Buttons>
        <Button onClick={onClose}>Cancel</Button>
        <Button look="primary" busy={save.isPending} onClick={() => save.mutate()}>
          Save
        </Button>
      </Buttons>
    </Dialog>
  );
}
