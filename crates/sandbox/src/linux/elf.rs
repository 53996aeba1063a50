//! Generates a shared library that makes a list of system calls when it is loaded.
//!
//! Node can load a library but cannot make a system call, and users need not have a C compiler. The library
//! therefore consists of the machine code of `run_syscalls`, copied from this executable, a table of system
//! calls, and the minimal ELF structures that `dlopen` requires.
#![expect(unsafe_code, reason = "the library's code is assembly, which is read back as bytes")]

/// A 64-bit argument or field.
#[derive(Clone)]
pub enum DataWord {
    Value(u64),
    /// The address of these words.
    Pointer(Vec<DataWord>),
}

pub struct SyscallSpec {
    pub number: libc::c_long,
    /// At most five arguments.
    pub arguments: Vec<DataWord>,
    /// On any other result, the process exits with `FIRST_EXIT_CODE` plus the call's index.
    pub expected_result: u64,
}

pub const FIRST_EXIT_CODE: u64 = 100;
/// The file is mapped twice: as code at 0 and as data at this address, which is aligned for any page size.
const DATA_ADDRESS: u64 = 0x10000;
const CODE_WORD_COUNT: usize = 16;

// The table follows the code. A row holds the number, five arguments, the expected result and the exit code.
// The number 0 terminates the table.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
extern "C" fn run_syscalls() {
    std::arch::naked_asm!(
        "2: lea r9, [rip + 2b + {table}]",
        "3: mov rax, [r9]",
        "   test rax, rax",
        "   jz 4f",
        "   mov rdi, [r9 + 8]",
        "   mov rsi, [r9 + 16]",
        "   mov rdx, [r9 + 24]",
        "   mov r10, [r9 + 32]",
        "   mov r8, [r9 + 40]",
        "   syscall",
        "   add r9, 64",
        "   cmp rax, [r9 - 16]",
        "   je 3b",
        "   mov rdi, [r9 - 8]",
        "   mov eax, {exit}",
        "   syscall",
        "4: ret",
        ".skip {size}",
        table = const DATA_ADDRESS as usize + CODE_WORD_COUNT * 8,
        exit = const libc::SYS_exit_group,
        size = const CODE_WORD_COUNT * 8,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
extern "C" fn run_syscalls() {
    std::arch::naked_asm!(
        "2: adr x9, 2b",
        "   add x9, x9, {data}",
        "   add x9, x9, {size}",
        "3: ldp x8, x0, [x9]",
        "   cbz x8, 4f",
        "   ldp x1, x2, [x9, 16]",
        "   ldp x3, x4, [x9, 32]",
        "   svc 0",
        "   ldp x10, x11, [x9, 48]",
        "   add x9, x9, 64",
        "   cmp x0, x10",
        "   b.eq 3b",
        "   mov x0, x11",
        "   mov x8, {exit}",
        "   svc 0",
        "4: ret",
        ".skip {size}",
        data = const DATA_ADDRESS,
        exit = const libc::SYS_exit_group,
        size = const CODE_WORD_COUNT * 8,
    )
}

const IS_X86: bool = cfg!(target_arch = "x86_64");
const MACHINE_TYPE: u64 = if IS_X86 { libc::EM_X86_64 } else { libc::EM_AARCH64 } as u64;
const RELATIVE_RELOCATION: u64 = if IS_X86 { 8 } else { 1027 };
/// The size of the file header and four program headers.
const HEADER_WORD_COUNT: usize = 8 + 4 * 7;

/// The part of the file that follows the headers.
#[derive(Default)]
struct ElfBody {
    words: Vec<u64>,
    relocations: Vec<u64>,
}

impl ElfBody {
    fn end_offset(&self) -> u64 {
        8 * (HEADER_WORD_COUNT + self.words.len()) as u64
    }

    /// Appends `words`, and returns their file offset.
    fn append_words(&mut self, words: &[u64]) -> u64 {
        let start_offset = self.end_offset();
        self.words.extend(words);
        start_offset
    }

    /// Appends `words`, then the targets of their pointers. Returns the file offset of `words`.
    fn append_with_targets(&mut self, words: &[DataWord]) -> u64 {
        let start_offset = self.end_offset();
        self.words
            .extend(words.iter().map(|word| if let DataWord::Value(value) = word { *value } else { 0 }));
        for (offset, word) in (start_offset..).step_by(8).zip(words) {
            if let DataWord::Pointer(target) = word {
                let target_offset = self.append_with_targets(target);
                self.add_relocation(offset, DATA_ADDRESS + target_offset);
            }
        }
        start_offset
    }

    fn add_relocation(&mut self, offset: u64, address: u64) {
        self.relocations.extend([DATA_ADDRESS + offset, RELATIVE_RELOCATION, address]);
    }
}

/// Returns the bytes of a shared library whose constructor makes `syscalls` in order.
pub fn build_library(syscalls: &[SyscallSpec]) -> Vec<u8> {
    let mut table = Vec::new();
    for (syscall, exit_code) in syscalls.iter().zip(FIRST_EXIT_CODE..) {
        table.push(DataWord::Value(syscall.number as u64));
        table.extend(syscall.arguments.iter().cloned().chain(std::iter::repeat(DataWord::Value(0))).take(5));
        table.extend([syscall.expected_result, exit_code].map(DataWord::Value));
    }
    table.push(DataWord::Value(0));

    let mut body = ElfBody::default();
    // SAFETY: code is readable, and the function ends in padding of this size.
    let code_offset =
        body.append_words(&unsafe { (run_syscalls as *const [u64; CODE_WORD_COUNT]).read_unaligned() });
    body.append_with_targets(&table);
    let init_array_offset = body.append_words(&[0]);
    body.add_relocation(init_array_offset, code_offset);
    // Dynamic loaders require a symbol table, a string table and a hash table, though all are empty.
    let symbols_offset = body.append_words(&[0; 3]);
    let hash_offset = body.append_words(&[pack_word(1, 1), 0]);
    let entries = std::mem::take(&mut body.relocations);
    let relocations_offset = body.append_words(&entries);
    let dynamic_tags = [
        [4, hash_offset],                       // DT_HASH
        [5, symbols_offset],                    // DT_STRTAB
        [10, 1],                                // DT_STRSZ
        [6, symbols_offset],                    // DT_SYMTAB
        [11, 24],                               // DT_SYMENT
        [7, relocations_offset],                // DT_RELA
        [8, 8 * entries.len() as u64],          // DT_RELASZ
        [9, 24],                                // DT_RELAENT
        [25, DATA_ADDRESS + init_array_offset], // DT_INIT_ARRAY
        [27, 8],                                // DT_INIT_ARRAYSZ
        [0, 0],                                 // DT_NULL
    ];
    let dynamic_offset = body.append_words(dynamic_tags.as_flattened());
    build_headers(body.end_offset(), dynamic_offset)
        .iter()
        .chain(&body.words)
        .flat_map(|word| word.to_le_bytes())
        .collect()
}

fn build_headers(size: u64, dynamic_offset: u64) -> Vec<u64> {
    let file_header = [
        u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0"), // 64-bit, little-endian
        0,
        u64::from(libc::ET_DYN) | MACHINE_TYPE << 16 | 1 << 32,
        0,                   // no entry point
        64,                  // offset of the program headers
        0,                   // no sections
        64 << 32 | 56 << 48, // sizes of this header and of a program header
        4,                   // program header count
    ];
    let build_segment = |kind, flags, offset, address, size, alignment| {
        [pack_word(kind, libc::PF_R | flags), offset, address, address, size, size, alignment]
    };
    let segments = [
        build_segment(libc::PT_LOAD, libc::PF_X, 0, 0, size, DATA_ADDRESS),
        build_segment(libc::PT_LOAD, libc::PF_W, 0, DATA_ADDRESS, size, DATA_ADDRESS),
        build_segment(
            libc::PT_DYNAMIC,
            libc::PF_W,
            dynamic_offset,
            DATA_ADDRESS + dynamic_offset,
            size - dynamic_offset,
            8,
        ),
        build_segment(libc::PT_GNU_STACK, libc::PF_W, 0, 0, 0, 16),
    ];
    [&file_header, segments.as_flattened()].concat()
}

fn pack_word(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}
